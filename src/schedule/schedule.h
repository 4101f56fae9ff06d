// From blocks to loops.
#pragma once

#include "dim/analysis.h"
#include "graph/graph.h"
#include "kernel/target.h"
#include "schedule/task.h"

namespace lissom::schedule {

// Is offered each block before the target's templates are, to force a template or a tile.
using Preference = std::function<std::optional<Scheduled>(const Task& task)>;

// Schedules each kernel that is still a block, packs its weights, and merges equal kernels. Tiles
// are chosen for the `likely` value of each input symbol, and are right for all values.
graph::Module schedule(const graph::Module& module, const kernel::Target& target,
                       const Bindings& likely, const Preference& preferred = {});

}  // namespace lissom::schedule
