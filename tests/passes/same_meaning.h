#pragma once

#include "graph/graph.h"

namespace lissom {

// Interprets both modules on random inputs, with each size 0, 1 and a prime, and expects close
// outputs or an error from both. Gives the number of runs that had outputs.
int expect_same_meaning(const graph::Module& before, const graph::Module& after);

}  // namespace lissom
