// Runs scheduled GPU kernels on the host, to test and debug schedules without a GPU.
//
// The threads of a warp run in lockstep, and each warp runs until it has to wait. An Error names
// the kernel, the block and the thread that
//   - accesses memory out of bounds or misaligned,
//   - races with another warp or with an asynchronous copy on shared memory,
//   - touches a parameter that is not constant before its wait for the previous kernel, or
//   - waits for ever.
// Memory that nothing has written holds NaNs.
#pragma once

#include <span>
#include <vector>

#include "base/tensor.h"
#include "graph/graph.h"
#include "kernel/target.h"

namespace lissom::interpret {

// A scheduled module, with inputs and outputs in the function's order.
std::vector<Tensor> simulate(const graph::Module& module, const kernel::Target& target,
                             std::span<const Tensor> inputs);

}  // namespace lissom::interpret
