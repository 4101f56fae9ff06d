// Telling the user of something that is no reason to stop.
#pragma once

#include <string_view>

namespace lissom {

// One line on the standard error.
void warn(std::string_view message);

}  // namespace lissom
