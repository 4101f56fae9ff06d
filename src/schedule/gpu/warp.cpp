#include "schedule/gpu/warp.h"

#include "kernel/intrinsics.h"

namespace lissom::schedule {

using kernel::Expr;
using kernel::Reducer;

Expr across_lanes(Loops& loops, Reducer reducer, Expr value, int first_mask, int end_mask) {
  value = loops.let("own", value);
  for (int mask = first_mask; mask < end_mask; mask *= 2) {
    const Expr other = loops.let("other", kernel::intrinsic("shuffle_xor", {value}, {mask}));
    value = loops.let("both", combine(reducer, value, other));
  }
  return value;
}

Dim warp_of(Loops& loops, const Dim& thread) {
  const Expr number = kernel::size(thread / kWarpSize, DType::I32);
  return loops.bind_index("warp", kernel::intrinsic("shuffle_from", {number}, {0}),
                          thread.extent() / kWarpSize);
}

void pin(Loops& loops, Bindings& axes) {
  for (auto& [axis, value] : axes) {
    if (value.is_constant() || !loops.target().has_dependent_launch()) continue;
    const Expr pinned = kernel::intrinsic("pin", {kernel::size(value, DType::I32)});
    value = loops.bind_index("place", pinned, axis.extent());
  }
}

void release_and_wait(Loops& loops) {
  if (!loops.target().has_dependent_launch()) return;
  loops.run("release_next");
  loops.run("wait_for_previous");
}

}  // namespace lissom::schedule
