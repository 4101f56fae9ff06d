// The templates that hold a CPU's work in register tiles.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::cpu {

// Convolutions with a 3x3 window and no stride, where Winograd's method is the faster one.
std::optional<Scheduled> winograd(const Task& task);
// Matmuls and convolutions that sum in f32 or i32.
std::optional<Scheduled> contraction(const Task& task);
// Convolutions with one filter for each channel.
std::optional<Scheduled> depthwise(const Task& task);
// Attention in f32, without storing its scores.
std::optional<Scheduled> attention(const Task& task);

}  // namespace lissom::schedule::cpu
