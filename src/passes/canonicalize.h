// The passes that come first, and take from a hand-written module what only helped to write it.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// Leaves only the main function, with the nodes of its callees in the place of each Invoke.
void inline_functions(graph::Module& module);

// Puts known sizes in the place of the symbols that are bound to them, and drops the casts, checks
// and branches that are then of no use. It does so in the regions too.
graph::Function canonicalize(const graph::Function& function);

}  // namespace lissom::passes
