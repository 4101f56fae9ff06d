// Scans and scatters for any element type, with indices as Gather takes them.
#pragma once

#include "graph/builder.h"
#include "graph/ops/routines.h"

namespace lissom::graph {

// Half types are accumulated in f32.
Value scan(Builder& build, Value x, const Scan& how);

// x after the updates have replaced its elements or been reduced into them, one after another.
// There is an index tensor for each of some leading axes. They have one shape, and the updates have
// that and then the other axes of x. Negative indices count from the end; one out of range fails
// the run. A GPU is faster with the promise that no element gets two updates.
Value scatter(Builder& build, Value x, const std::vector<Value>& indices, Value updates,
              std::optional<kernel::Reducer> reducer = {}, bool is_distinct = false);

}  // namespace lissom::graph
