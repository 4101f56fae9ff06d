// How a contraction is cut into tasks.
#pragma once

#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {

// The tiles are cut into bands and the panels into groups, both of which should stay in the
// second-level cache. A band meets one group after another, and a task is a run of its tiles times
// one group. Tasks are small, so that any number of threads get even shares; that costs little,
// since a thread takes neighbouring ones.
struct Blocking {
  Tile tile;
  std::vector<int> short_rows;  // The heights of a last tile that have code of their own, falling.
  bool has_exact_rows = false;  // Whether every last tile finds its very height.
  int64_t panels_in_group = 1;
  int64_t tiles_in_band = 1;
  int64_t tiles_in_task = 1;
  // The tiles of a band share the fetching of the next group. This is how few of them must be able
  // to fetch it all, or 0 if there is nothing to fetch.
  int64_t fetching_tiles = 0;
};

// Unless the second factor `is_packed` at compile time, a group is one panel that its tasks pack.
Blocking choose_blocking(const Task& task, const Contraction& c, bool is_packed);

}  // namespace lissom::schedule::cpu
