// What messages call a kernel or one of its statements.
#pragma once

#include "kernel/kernel.h"

namespace lissom::kernel {

inline std::string place_of(const Kernel& kernel) {
  return kernel.place.empty() ? "kernel " + kernel.name : kernel.place;
}

inline std::string place_of(const Kernel& kernel, const Statement& statement) {
  return statement.place.empty() ? place_of(kernel) : statement.place;
}

}  // namespace lissom::kernel
