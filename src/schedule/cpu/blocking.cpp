#include "schedule/cpu/blocking.h"

#include <algorithm>

#include "schedule/cpu/hooks.h"

namespace lissom::schedule::cpu {
namespace {

// A thread's first group comes unannounced, so a large cache does not call for large groups.
constexpr int64_t kMostGroupBytes = 160 << 10;
constexpr int64_t kLongPanelBytes = 16 << 10;
// So many rows pay for fetching a group from the last-level cache, or from main memory.
constexpr int64_t kRowsForCachedGroup = 48;
constexpr int64_t kRowsForFarGroup = 96;
constexpr int64_t kMostRowsInBand = 256;
constexpr int64_t kWantedTasks = 16 * kManyThreads;
constexpr double kLeastCyclesInTask = 6000;
// The shortest sequence to be ready for.
constexpr int64_t kFewRows = 8;

// Rows that are a batch of sequences may be far fewer than is likely, unlike an image's pixels.
bool may_have_few_rows(const Task& task, const Contraction& c) {
  return !c.m.size().is_constant() && c.m.indices.size() <= 2 && c.k.indices.size() <= 1 &&
         likely(task, c.m) <= kMostRowsInBand;
}

void choose_heights(const Task& task, const Contraction& c, Blocking& plan) {
  const int64_t m = likely(task, c.m);
  const bool is_fixed = c.m.size().is_constant();
  if (is_fixed && m < plan.tile.rows) plan.tile.rows = static_cast<int>(m);
  const int rows = plan.tile.rows;
  const auto rest = static_cast<int>(m % rows);
  if (may_have_few_rows(task, c)) {
    for (int count = rows - 1; count > 0; --count) plan.short_rows.push_back(count);
    plan.has_exact_rows = true;
    return;
  }
  // More code for the last tile must save over a 64th of the work.
  if (rest > 0 && int64_t{rows - rest} * 64 > m) plan.short_rows = {rest};
  plan.has_exact_rows = is_fixed && (rest == 0 || !plan.short_rows.empty());
}

int64_t choose_group(const Task& task, const Contraction& c, const Tile& tile) {
  const int64_t m = likely(task, c.m);
  const int64_t n = likely(task, c.n);
  const int64_t panels = divide_up(n, tile.columns());
  const int64_t panel_bytes = likely(task, c.k) * tile.columns() * size_of(tile.dtype);
  const int64_t bytes = std::min<int64_t>(task.target.cache_bytes / 3, kMostGroupBytes);
  // Few rows wait for memory, and a small group is the sooner there.
  const bool is_cached = m * likely(task, c.k) * size_of(tile.dtype) <= task.target.cache_bytes;
  if (may_have_few_rows(task, c) && is_cached && panel_bytes >= kLongPanelBytes) return 1;
  int64_t groups = divide_up(panels, std::max<int64_t>(bytes / panel_bytes, 1));
  // Few rows are split by panel first, so that each weight goes to one thread.
  const int64_t tiles = n > 2 * m ? 1 : divide_up(m, tile.rows);
  groups = std::max(groups, divide_up(2 * kManyThreads, tiles * likely(task, c.batch)));
  if (groups == 1) return panels;
  const int64_t group = divide_up(panels, groups);
  // Two groups should not write to one cache line.
  return group > 1 && group * tile.columns() % kCacheLine != 0 ? group / 2 * 2 : group;
}

int64_t choose_band_rows(const Task& task, const Contraction& c) {
  const int64_t m = likely(task, c.m);
  const int64_t n = likely(task, c.n);
  if (n >= m) return kMostRowsInBand;
  // Many rows are split first, so that each thread finds in its cache those that it has written.
  const int64_t room = task.target.cache_bytes / 2;
  const int64_t row_bytes = likely(task, c.k) * size_of(DType::F32);
  const int64_t least = n * row_bytes <= room ? kRowsForCachedGroup : kRowsForFarGroup;
  return std::clamp(std::min(divide_up(m, kManyThreads), room / row_bytes), least, kMostRowsInBand);
}

}  // namespace

Blocking choose_blocking(const Task& task, const Contraction& c, bool is_packed) {
  Blocking plan = {choose_tile(task.target, likely(task, c.n), c.dot.type().dtype)};
  choose_heights(task, c, plan);
  const Tile& tile = plan.tile;
  if (is_packed) plan.panels_in_group = choose_group(task, c, tile);
  const int64_t tiles = divide_up(likely(task, c.m), tile.rows);
  const int64_t groups = divide_up(likely(task, c.n), plan.panels_in_group * tile.columns());
  const int64_t band_rows = is_packed ? choose_band_rows(task, c) : kMostRowsInBand;
  plan.tiles_in_band = divide_up(band_rows, tile.rows);
  const int64_t band = divide_up(tiles, divide_up(tiles, plan.tiles_in_band));

  const double tile_cycles =
      static_cast<double>(likely(task, c.k) * plan.panels_in_group) * step_cycles(tile);
  const int64_t wanted = std::max(tiles * groups * likely(task, c.batch) / kWantedTasks,
                                  static_cast<int64_t>(kLeastCyclesInTask / tile_cycles) + 1);
  plan.tiles_in_task = std::min(wanted, plan.tiles_in_band);
  if (is_packed && groups == 1) plan.tiles_in_band = plan.tiles_in_task;
  if (is_packed && groups > 1) {
    const int64_t fewest = divide_up(std::max(kFewRows, known_factor(c.m.size())), tile.rows);
    plan.fetching_tiles = may_have_few_rows(task, c) ? std::min(band, fewest) : band;
  }
  return plan;
}

}  // namespace lissom::schedule::cpu
