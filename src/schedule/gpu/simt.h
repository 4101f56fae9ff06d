// Any contraction, in any type, on a GPU's plain arithmetic units.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::simt {

struct Tile {
  int rows = 0;  // Of a block.
  int columns = 0;
  int depth = 0;        // Terms in one step.
  int thread_rows = 4;  // A thread has four columns of so many rows.
};

// From the largest to the smallest, whose threads share out each step's terms.
std::span<const Tile> tiles();

std::optional<Scheduled> schedule_contraction(const Task& task);
std::optional<Scheduled> schedule_with_tile(const Task& task, const Tile& tile);

}  // namespace lissom::schedule::simt
