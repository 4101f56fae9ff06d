// Moves layer norms and RMS norms into the matmuls that follow them.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// For rows whose length is a multiple of `multiple`. It pays only with
// FuseOptions::carries_moments, and is accurate enough only where activations are stored in a half
// type.
graph::Function fold_norms(const graph::Function& function, int multiple);

}  // namespace lissom::passes
