// What a run would make and need, worked out without a device.
#pragma once

#include <span>
#include <vector>

#include "runtime/array.h"
#include "runtime/program.h"

namespace lissom::runtime {

struct Footprint {
  std::vector<std::vector<int64_t>> output_shapes;
  int64_t arena_bytes = 0;
  int64_t launches = 0;
  int64_t live_bytes = 0;  // The most that the arena's buffers hold at once: no plan needs less.
};

// Checks the inputs as a run does, but does not look at their pointers.
Footprint footprint(const Program& program, std::span<const Array> inputs);

}  // namespace lissom::runtime
