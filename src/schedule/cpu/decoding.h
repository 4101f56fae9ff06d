// The CPU templates for few rows, which wait for memory rather than for arithmetic.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::cpu {

// Few rows times a constant matrix of floats or of codes.
std::optional<Scheduled> gemv(const Task& task);
// Attention for few queries, whose keys are shared out among the threads.
std::optional<Scheduled> split_attention(const Task& task);

}  // namespace lissom::schedule::cpu
