// Matmuls and convolutions of halves, tf32 or bytes with constant weights, on tensor cores.
#pragma once

#include "schedule/gpu/tensor_core/tile.h"
#include "schedule/task.h"

namespace lissom::schedule::tensor_core {

// Gives nothing if the task is not one for this template.
std::optional<Problem> find_problem(const Task& task);

// With the task's choice among the tiles that the cost model likes best.
std::optional<Scheduled> schedule_contraction(const Task& task);
// With any feasible tile.
std::optional<Scheduled> schedule_with_tile(const Task& task, const Tile& tile);

}  // namespace lissom::schedule::tensor_core
