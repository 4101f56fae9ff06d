#pragma once

#include <numeric>

#include "schedule/task.h"

namespace lissom::schedule::gpu {

// The most lanes that divide `extent` and fit one access of the block's narrowest float type.
inline int widest_vector(const Task& task, const Dim& extent) {
  int bytes = 4;
  for (const kernel::Buffer& parameter : task.kernel.parameters) {
    if (is_half(parameter->dtype)) bytes = 2;
  }
  return static_cast<int>(
      std::gcd<int64_t>(task.target.vector_bytes / bytes, known_factor(extent)));
}

}  // namespace lissom::schedule::gpu
