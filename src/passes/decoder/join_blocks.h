// Makes one kernel of a matmul's and of the maps that read its result.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"

namespace lissom::passes {

struct JoinedCall {
  kernel::Kernel kernel;  // With the name of the matmul's.
  Shape sizes;
  std::vector<graph::Value> arguments;
};

// The first of the calls stores `result`, and the others read it. Unless `keeps_result`, the joined
// kernel does not store it. Nothing if a reader needs more than one column, or a pair, at a time.
std::optional<JoinedCall> join_blocks(const graph::Kernels& kernels,
                                      std::span<const graph::Node* const> calls,
                                      graph::Value result, bool keeps_result);

}  // namespace lissom::passes
