// Libraries limit the rank of their tensors, and a shuffle may have many axes.
#pragma once

#include "graph/graph.h"

namespace lissom::offload {

inline constexpr int kHighestRank = 8;

// In each transpose of a higher rank, joins the axes that stay side by side. The reshapes that this
// adds are for simplify() to merge with their neighbours.
graph::Function with_fewer_axes(const graph::Function& function);

}  // namespace lissom::offload
