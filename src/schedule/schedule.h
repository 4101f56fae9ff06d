// From blocks to loops.
#pragma once

#include "dim/analysis.h"
#include "graph/graph.h"
#include "kernel/target.h"

namespace lissom::schedule {

// Schedules each kernel that is still a block, packs its weights, and merges equal kernels. Tiles
// are chosen for the `likely` value of each input symbol, and are right for all values.
graph::Module schedule(const graph::Module& module, const kernel::Target& target,
                       const Bindings& likely);

}  // namespace lissom::schedule
