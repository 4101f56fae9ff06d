#pragma once

#include <algorithm>
#include <numeric>

#include "schedule/task.h"

namespace lissom::schedule::gpu {

// The most lanes that divide `extent` and fit one access of the block's narrowest float type, or of
// its bytes if it has nothing else.
inline int widest_vector(const Task& task, const Dim& extent) {
  int bytes = 4;
  for (const kernel::Buffer& parameter : task.kernel.parameters) {
    if (is_half(parameter->dtype)) bytes = 2;
  }
  const auto has_bytes = [](const kernel::Buffer& buffer) { return size_of(buffer->dtype) == 1; };
  if (std::ranges::all_of(task.kernel.parameters, has_bytes)) bytes = 1;
  return static_cast<int>(
      std::gcd<int64_t>(task.target.vector_bytes / bytes, known_factor(extent)));
}

}  // namespace lissom::schedule::gpu
