// The meanings of the primitives in graph/ops/routines.h.
#pragma once

#include <span>

#include "graph/op.h"

namespace lissom::interpret {

// Fills `result`, which has the right type and shape already.
void run_routine(const graph::Op& op, std::span<const Tensor> operands, Tensor& result);

}  // namespace lissom::interpret
