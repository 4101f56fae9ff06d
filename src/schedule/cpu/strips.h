// A decoder's weights, in the one form that serves both single rows and prompts.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule::cpu {

// So few columns share out evenly among threads.
inline constexpr int kStrip = 16;

// As [strip, k, column], with as many strips as cover the panels of any tile. Their type may be
// narrower than the factor's, but changes no value.
Tensor pack_strips(const Task& task, Contraction contraction);

}  // namespace lissom::schedule::cpu
