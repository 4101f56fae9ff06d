// Where the kernels of a fused function run.
#pragma once

#include "graph/graph.h"

namespace lissom::graph {

// That of the first operand that the kernel writes, or else of the first that is placed.
Placement placement_of_call(const Node& call, const kernel::Kernel& kernel);

}  // namespace lissom::graph
