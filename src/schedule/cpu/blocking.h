// How a contraction is cut into tasks.
#pragma once

#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {

// A task multiplies a block of tiles by a group of panels.
struct Blocking {
  Tile tile;
  int short_rows = 0;  // If not 0, a last tile with no more rows than this has code of its own.
  int64_t panels_in_group = 1;
  int64_t tiles_in_block = 1;
  bool keeps_group = false;     // Whether neighbouring tasks share their group or else their block.
  int64_t tiles_per_fetch = 0;  // Over how many tiles to fetch the next group; 0 for not at all.
};

// Unless the second factor `is_packed` at compile time, each task packs its one panel.
Blocking choose_blocking(const Task& task, const Contraction& c, bool is_packed);

}  // namespace lissom::schedule::cpu
