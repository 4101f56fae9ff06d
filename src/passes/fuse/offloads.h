// The borders of offloaded regions, whose f32 values may be stored in a half type.
#pragma once

#include "graph/graph.h"
#include "graph/ops/offload.h"

namespace lissom::passes::fusion {

// The type in which a node that stands alone takes an operand.
DType taken_as(const graph::Node& node, graph::Value operand);

bool has_narrow_border(const graph::Node& node);

// By position: the half type in which all that take a value whole want it, if there is one.
std::vector<std::optional<DType>> find_narrow_borders(const graph::Function& function);

// The body, with its inputs and outputs in the types that they are stored in.
graph::Function with_stored_border(const graph::Offload& offload);

}  // namespace lissom::passes::fusion
