// The slow, plain meaning of the IR: the constant folder, and an oracle for tests.
#pragma once

#include <span>
#include <vector>

#include "base/tensor.h"
#include "dim/analysis.h"
#include "graph/graph.h"
#include "interpret/block.h"

namespace lissom::interpret {

// Runs one call of a kernel that is loops.
using LoopRunner = std::function<void(const kernel::Kernel&, const Memory&, const Bindings& sizes)>;

// Runs a module before or after fusion, with inputs and outputs in the function's order. It sums
// in double precision. A scheduled module needs `run_loops`.
std::vector<Tensor> run(const graph::Module& module, std::span<const Tensor> inputs,
                        const LoopRunner& run_loops = {});

// The result of one node that has a meaning by element, with its symbols bound by `sizes`.
Tensor evaluate(const graph::Node& node, std::span<const Tensor> operands,
                const Bindings& sizes = {});

}  // namespace lissom::interpret
