// The operations that TensorRT 10, 11 and RTX all take, with their conditions.
#pragma once

#include <string>

#include "graph/graph.h"

namespace lissom::offload::tensorrt {

// Why TensorRT cannot take the node; empty if it can.
std::string refusal_of(const graph::Node& node);

}  // namespace lissom::offload::tensorrt
