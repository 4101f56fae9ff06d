// For few rows, a norm takes less time to repeat in each block of a GEMV than to launch.
#pragma once

#include "graph/graph.h"

namespace lissom::schedule {

// After fusion: moves each norm whose result only a GEMV reads into that GEMV's block. Only the
// templates for few rows take such a block at any speed.
void inline_norms(graph::Module& module);

}  // namespace lissom::schedule
