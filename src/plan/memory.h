// The memory plan: which buffers lie below which in the arena.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lissom::plan {

// A buffer's likely size, and the first and the last step that use it.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct Stacked {
  int buffer = 0;  // Its position among the lifetimes.
  // The earlier positions in the result that lie right under it at some step.
  std::vector<int> below;
};

// Orders the buffers from the bottom of the arena up. Any order is right for all sizes, since of
// two buffers that are alive together one always lies below the other; this one is tight for the
// likely sizes.
std::vector<Stacked> stack_buffers(std::span<const Lifetime> lifetimes);

}  // namespace lissom::plan
