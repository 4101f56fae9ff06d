// The GPU template for few rows, whose time is that of reading the weights.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::gpu {

// Few rows times a constant matrix of floats, or any number times one of codes.
std::optional<Scheduled> gemv(const Task& task);

}  // namespace lissom::schedule::gpu
