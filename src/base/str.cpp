// The one file that holds the body of {fmt}.
#define FMT_HEADER_ONLY
#include "base/str.h"

#include <fmt/format.h>

namespace lissom::detail {

std::string format_pattern(std::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace lissom::detail
