// The GPU templates for few rows, which wait for memory and for each other.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::gpu {

// Few rows times a constant matrix of floats, or any number times one of codes.
std::optional<Scheduled> gemv(const Task& task);
// Attention for few queries, whose keys are shared out among warps and the blocks of a cluster.
std::optional<Scheduled> split_attention(const Task& task);

}  // namespace lissom::schedule::gpu
