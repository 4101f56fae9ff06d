#include "schedule/gpu/tensor_core/cost.h"

#include <algorithm>

namespace lissom::schedule::tensor_core {
namespace {

constexpr int kSystemSharedBytes = 1024;  // What the driver takes for itself from each block.

// Clusters lie within a processing cluster of the chip, so large ones leave some unused.
int usable_multiprocessors(const Plan& plan, const kernel::Target& target) {
  return plan.tile.cluster > 2 ? target.multiprocessors * 10 / 11 : target.multiprocessors;
}

int half_of_shared(const kernel::Target& target) {
  return (target.shared_bytes - kSystemSharedBytes) / 2;
}

}  // namespace

double estimate_clocks(const Plan& plan, const kernel::Target& target) {
  const Tile& tile = plan.tile;
  const double depth = plan.steps * plan.step_chunks * kChunk;
  const double results = plan.rows * plan.panels * kPanel;
  const double activations = 2.0 * std::min<double>(plan.rows, plan.problem.rows) * depth;
  const double weights = 2.0 * plan.panels * kPanel * depth;
  const int64_t turns = divide_up(plan.blocks, usable_multiprocessors(plan, target));
  const int resident = plan.shared_bytes <= half_of_shared(target) ? plan.occupancy : 1;
  const double early = turns == 1 && resident > 1 ? 0.75 * plan.slots / plan.steps : 0;

  const double multiply = results * depth / (tile.warpgroups ? 1700 : 900);
  const double fetch = (activations * (plan.has_ring() ? 1 : tile.column_warps) +
                        weights * (1 - early) + 3 * results / tile.cluster) /
                       40;
  const double shared = (weights * tile.row_warps / (tile.warpgroups ? 4 : 1) +
                         activations * (tile.column_warps + 1)) /
                        128;
  const double add = plan.parts == 1 ? 0 : tile.depth_warps * results / (tile.cluster > 1 ? 5 : 16);
  const double latency = 500 + (plan.parts > 1 ? 100 : 0) + (tile.cluster > 1 ? 300 : 0) +
                         (plan.has_ring() ? 60 * plan.steps : 200 * (plan.steps / plan.ahead - 1));
  const double work = 0.7 * std::max({multiply, fetch, shared}) + 0.3 * (multiply + fetch + shared);
  return turns * (work + add) + divide_up(turns, resident) * latency;
}

Tile choose_tile(const Problem& problem, const kernel::Target& target) {
  std::vector<Tile> tiles = candidate_tiles(problem, target);
  std::vector<double> clocks;
  clocks.reserve(tiles.size());
  for (const Tile& tile : tiles) clocks.push_back(estimate_clocks({problem, tile}, target));
  return tiles[std::ranges::min_element(clocks) - clocks.begin()];
}

int spreading_shared_bytes(const Plan& plan, const kernel::Target& target) {
  const bool one_wave = plan.blocks <= usable_multiprocessors(plan, target);
  return target.has_dependent_launch() && one_wave ? half_of_shared(target) - 1024 : 0;
}

}  // namespace lissom::schedule::tensor_core
