// Pictures in Graphviz's language.
#pragma once

#include <string>

#include "tools/picture.h"

namespace lissom::cli {

std::string as_graphviz(const tools::Picture& picture);

}  // namespace lissom::cli
