// What `lissom profile` prints and writes.
#pragma once

#include <string>

#include "tools/profile.h"

namespace lissom::cli {

void show(const tools::Profile& profile, bool json);
// In Chrome's trace format, with the calls laid end to end.
void write_trace(const tools::Profile& profile, const std::string& path);

}  // namespace lissom::cli
