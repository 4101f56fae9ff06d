// Attention for few queries, whose keys are shared out among warps and the blocks of a cluster.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::gpu {

std::optional<Scheduled> split_attention(const Task& task);

}  // namespace lissom::schedule::gpu
