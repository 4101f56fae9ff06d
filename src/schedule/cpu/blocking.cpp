#include "schedule/cpu/blocking.h"

#include <algorithm>

#include "schedule/cpu/hooks.h"

namespace lissom::schedule::cpu {
namespace {

// A group of panels, and the next one on its way in, should fit the second-level cache.
constexpr int64_t kGroupBytes = 128 << 10;
// Enough tiles to pay for fetching a group, and enough tasks to keep 16 threads even.
constexpr int64_t kMostTiles = 48;
constexpr int64_t kLeastTiles = 8;
constexpr int64_t kWantedTasks = 48;

}  // namespace

Blocking choose_blocking(const Task& task, const Contraction& c, bool is_packed) {
  const int64_t m = likely(task, c.m);
  const int64_t n = likely(task, c.n);
  Blocking plan = {choose_tile(task.target, n, c.dot.type().dtype)};
  const Tile& tile = plan.tile;
  const int64_t tiles = divide_up(m, tile.rows);
  const int64_t panels = divide_up(n, tile.columns());
  const int64_t idle_rows = tiles * tile.rows - m;
  // More code for the last tile must save over a 64th of the work.
  if (idle_rows * 64 > m) plan.short_rows = static_cast<int>(tile.rows - idle_rows);

  const int64_t panel_bytes = likely(task, c.k) * tile.columns() * size_of(DType::F32);
  int64_t groups = panels;
  if (is_packed) groups = divide_up(panels, std::max<int64_t>(kGroupBytes / panel_bytes, 1));
  const int64_t wanted = divide_up(kWantedTasks, likely(task, c.batch));
  // Few tiles of many panels are split by panel first, so that each weight goes to one thread.
  plan.keeps_group = n > m;
  const int64_t most_blocks = divide_up(tiles, plan.keeps_group ? kMostTiles : kLeastTiles);
  groups = std::min(std::max(groups, divide_up(wanted, most_blocks)), panels);
  plan.panels_in_group = is_packed ? panels / groups : 1;
  groups = divide_up(panels, plan.panels_in_group);
  plan.tiles_in_block =
      std::clamp(divide_up(tiles, divide_up(wanted, groups)), kLeastTiles, kMostTiles);
  if (groups >= wanted) plan.tiles_in_block = kMostTiles;
  if (is_packed && groups > 1 && tiles > 2) {
    plan.tiles_per_fetch = plan.keeps_group ? tiles : std::min(tiles, plan.tiles_in_block);
  }
  return plan;
}

}  // namespace lissom::schedule::cpu
