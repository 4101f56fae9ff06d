// Graph to graph, one file a pass. Unless it says so, a pass leaves the regions of a function to
// graph::apply_everywhere.
#pragma once

#include "graph/graph.h"
#include "passes/fuse/options.h"

namespace lissom::passes {

// Folds constants and applies the algebraic rules.
graph::Function simplify(const graph::Function& function);
graph::Function merge_common_subexpressions(const graph::Function& function);
// Drops what no output needs. Inputs, effects, calls and checks that may fail stay.
graph::Function remove_dead_code(const graph::Function& function);

// Copies constants, and what follows from sizes, into the regions that take them, at any depth.
graph::Function sink_constants(const graph::Function& function);

// Turns matmul, softmax and matmul, with their scales, mask and NaN guard, into attention.
graph::Function recognize_attention(const graph::Function& function);
// Makes one matmul of those that multiply the same value by different weights.
graph::Function merge_siblings(const graph::Function& function);
// Gives convolutions of few channels, such as an image's three, a multiple of `channels`.
graph::Function widen_convolutions(const graph::Function& function, int channels);

// Decides which values are stored, and in what layout, and makes a kernel of one block for each, in
// the regions too.
// With a half type as `precision`, f32 activations and the factors of contractions are stored in
// it; arithmetic, reductions and their statistics stay in f32.
graph::Module fuse(const graph::Function& function, DType precision = DType::F32,
                   const FuseOptions& options = {});

}  // namespace lissom::passes
