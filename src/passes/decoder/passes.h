// The passes that serve decoders.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// Where an attention's keys and values are repeated for several heads, gives those heads an axis of
// their own, along which the repeats are a mere view.
graph::Function group_heads(const graph::Function& function);

// Moves the slices that are outputs before the operations that work row by row, so that the other
// rows are never computed.
graph::Function slice_early(const graph::Function& function);

// For a fused module whose matmuls have few rows. A matmul's kernel takes in the kernels that only
// rearrange its columns or combine them in pairs: rotary embeddings, cache writes and gates.
void join_readers(graph::Module& module);

}  // namespace lissom::passes
