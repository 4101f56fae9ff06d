// The CPU templates for few rows, which wait for memory rather than for arithmetic.
#pragma once

#include "schedule/pack.h"

namespace lissom::schedule::cpu {

// Few rows times a constant matrix of floats or of codes.
std::optional<Scheduled> gemv(const Task& task);
// Attention for few queries, whose keys are shared out among the threads.
std::optional<Scheduled> split_attention(const Task& task);

// A decoder's weights lie in strips of this many columns, so that they share out evenly.
inline constexpr int kStrip = 16;
// As [batch, strip, k, column], with as many strips as cover the panels of the widest tile.
Packing strip_packing(const kernel::Target& target, const Contraction& contraction);

}  // namespace lissom::schedule::cpu
