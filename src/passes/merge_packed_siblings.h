// The part of merge_siblings() for weights that are unpacked.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// It leaves dead code behind.
graph::Function merge_packed_siblings(graph::Function function);

}  // namespace lissom::passes
