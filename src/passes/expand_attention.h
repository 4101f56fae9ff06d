#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// Turns attention into matmul, softmax and matmul, for a device that has no template for it.
graph::Function expand_attention(const graph::Function& function);

}  // namespace lissom::passes
