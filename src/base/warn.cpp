#include "base/warn.h"

#include <cstdio>

#include "base/str.h"

namespace lissom {

void warn(std::string_view message) {
  std::fputs(str("lissom: warning: {}\n", message).c_str(), stderr);
}

}  // namespace lissom
