// Matmuls and convolutions whose factors have 8 or 16 bits.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::cpu {

std::optional<Scheduled> narrow_contraction(const Task& task);

}  // namespace lissom::schedule::cpu
