#include "schedule/gpu/tensor_core/worker.h"

#include "kernel/intrinsics.h"

namespace lissom::schedule::tensor_core {

Worker::Worker(Loops& loops, const Contraction& contraction, const Plan& plan)
    : loops(loops), contraction(contraction), plan(plan) {
  const Tile& tile = plan.tile;
  block = loops.grid_index("block", blocks());
  move_to(block);

  thread = loops.thread_index(plan.threads);
  lane = thread % kWarpSize;
  lane_row = lane / 4;
  if (plan.is_persistent()) {
    // Rows in the order 0 5 2 7 1 4 3 6, which keeps those that are accessed together in different
    // banks, with a swizzle or without.
    const Dim shuffled = lane / 4 % 2 * 4 + lane / 8 % 2 * 2 + (lane / 4 + lane / 16) % 2;
    lane_row = loops.bind_index("lane_row", shuffled, kStrip);
  }
  // The shuffle tells the device's compiler that all lanes agree, so it branches without masks.
  warp =
      loops.bind_index("warp", kernel::intrinsic("shuffle_from", {as_int(thread / kWarpSize)}, {0}),
                       plan.threads / kWarpSize);
  warp_strip = warp % tile.row_warps * tile.strips;
  warp_panel = warp / tile.row_warps % tile.column_warps * tile.panels;
  warp_part = warp / (tile.row_warps * tile.column_warps) % tile.depth_warps;

  loops.kernel().cluster = tile.pairs ? 2 : tile.cluster;
  loops.kernel().occupancy = plan.occupancy;
}

// They share one axis of the grid, since only the first may be long. Blocks that read the same rows
// start together.
Shape Worker::tile_counts() const {
  return {ceil_div(contraction.m.size(), plan.rows), plan.problem.groups, plan.column_tiles,
          plan.tile.cluster};
}

Dim Worker::tiles() const { return product(tile_counts()); }

Dim Worker::blocks() const {
  if (!plan.is_persistent()) return tiles();
  const int64_t set = plan.keeps_weights() ? plan.problem.groups * plan.column_tiles
                      : plan.tile.pairs    ? 2
                                           : 1;
  return min(tiles() / set, loops.target().multiprocessors / set) * set;
}

void Worker::move_to(const Dim& tile) {
  const Shape extents = tile_counts();
  const Shape at = delinearize(tile, extents);
  const auto name_index = [&](std::string_view name, int axis) {
    return loops.bind_index(name, at[axis], extents[axis]);
  };
  first_row = name_index("row_tile", 0) * plan.rows;
  group = name_index("group", 1);
  first_panel = name_index("column_tile", 2) * plan.panels;
  rank = name_index("rank", 3);
  first_chunk = rank * plan.chunks;
}

kernel::Buffer Worker::make_mbarriers(std::string_view name, int count, int arrivals) const {
  kernel::Buffer barriers = loops.allocate(name, DType::U64, {count}, kernel::Scope::Shared, 8);
  loops.when(less(thread, count), [&] {
    loops.run("mbarrier_init", {address(barriers, {thread})}, {arrivals});
    loops.run("mbarrier_fence");
  });
  return barriers;
}

Dim Worker::pin(std::string_view name, const Dim& value) const {
  if (value.is_constant() || !loops.target().has_dependent_launch()) return value;
  return loops.bind(name, kernel::intrinsic("pin", {as_int(value)}), value.range());
}

Bindings Worker::axes_of_row(const Dim& row) const {
  Bindings axes;
  contraction.batch.bind(group, axes);
  contraction.m.bind(loops.bind_index("row", row, contraction.m.size()), axes);
  return axes;
}

}  // namespace lissom::schedule::tensor_core
