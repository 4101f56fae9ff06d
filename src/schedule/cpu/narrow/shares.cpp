#include "schedule/cpu/narrow/shares.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lissom::schedule::cpu {
namespace {

constexpr int64_t kMostTiles = 64;
constexpr int64_t kMostPanels = 64;

constexpr double kFewThreads = 2;

// About how many runs of neighbouring tasks a few threads make of a launch.
constexpr double kRuns = 10;

// From the last level of the cache, or from another core's.
constexpr double kBytesPerCycle = 10;
constexpr double kCyclesPerResult = 0.6;
constexpr double kCyclesToPackElement = 0.5;
constexpr double kCyclesPerTask = 300;

// The cycles of all threads together, for a few threads plus for many.
double cost_of(const Shares& shares, const kernel::Target& target, const Multiplier& by,
               const Problem& problem, int64_t batch) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t all_tiles = divide_up(problem.m, by.tile.rows);
  const int64_t all_panels = divide_up(problem.n, by.tile.columns());
  const double blocks = real(batch * divide_up(all_tiles, shares.tiles_in_block));
  const double tasks = blocks * real(divide_up(all_panels, shares.panels_in_group));
  const double tiles = real(shares.tiles_in_block);
  const double rows = tiles * by.tile.rows;

  const double elements = real(problem.k * by.tile.columns());
  const double bytes = elements * size_of(by.panel_type);
  const bool weights_stay = 2 * bytes * real(all_panels) < target.cache_bytes;
  const double products = tiles * real(divide_up(problem.k, by.step)) * by.cycles_per_step();
  const double panel = products + rows * by.tile.columns() * kCyclesPerResult +
                       (problem.is_packed ? 0 : elements * kCyclesToPackElement);
  const double fetched = std::max(panel, bytes / kBytesPerCycle) + bytes / kBytesPerCycle / 4;
  const double panels = real(shares.panels_in_group);
  const double copy = rows * real(problem.k * size_of(by.row_type)) / kBytesPerCycle;

  const double few =
      (tasks + kFewThreads / 2) * (panels * (weights_stay ? panel : fetched) + kCyclesPerTask) +
      std::min(tasks, blocks + kRuns) * copy;
  const double many = real(kManyThreads) * (std::ceil(tasks / real(kManyThreads)) + 0.25) *
                      (copy + panels * fetched + kCyclesPerTask);
  return 2 * few + many;
}

}  // namespace

Shares choose_shares(const kernel::Target& target, const Multiplier& by, const Problem& problem,
                     int64_t batch) {
  const int64_t tile_bytes = by.tile.rows * problem.k * size_of(by.row_type);
  const int64_t most_tiles = std::min(
      {divide_up(problem.m, by.tile.rows), target.cache_bytes / 2 / tile_bytes, kMostTiles});
  const int64_t most_panels = std::min(divide_up(problem.n, by.tile.columns()), kMostPanels);
  Shares best;
  double least = std::numeric_limits<double>::infinity();
  for (Shares each; each.tiles_in_block <= std::max<int64_t>(most_tiles, 1);
       ++each.tiles_in_block) {
    for (each.panels_in_group = 1; each.panels_in_group <= most_panels; ++each.panels_in_group) {
      const double cost = cost_of(each, target, by, problem, batch);
      if (cost < least) best = each, least = cost;
    }
  }
  return best;
}

}  // namespace lissom::schedule::cpu
