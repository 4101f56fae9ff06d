// Attention in one kernel that never stores its scores: on tensor cores if the factors are of a
// half type, and in f32 arithmetic otherwise.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::gpu {

std::optional<Scheduled> attention(const Task& task);

}  // namespace lissom::schedule::gpu
