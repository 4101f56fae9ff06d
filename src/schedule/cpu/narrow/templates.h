// The templates for factors of 8 or 16 bits.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::cpu {

// Matmuls and convolutions.
std::optional<Scheduled> narrow_contraction(const Task& task);
// Convolutions of bytes with a 3x3 window and no stride, without VNNI.
std::optional<Scheduled> narrow_winograd(const Task& task);
// Attention in bf16, with AMX.
std::optional<Scheduled> narrow_attention(const Task& task);

}  // namespace lissom::schedule::cpu
