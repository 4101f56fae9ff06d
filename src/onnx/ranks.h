// The ranks that an operator prescribes for its inputs.
#pragma once

#include <vector>

#include "onnx/context.h"

namespace lissom::onnx {

// Gives inputs of unknown rank the one that the operator leaves them. To decide each by itself
// would take a branch for every combination.
std::vector<Value> with_implied_ranks(Surroundings& shared, const Node& node,
                                      std::vector<Value> inputs);

}  // namespace lissom::onnx
