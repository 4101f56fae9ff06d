// The pass for models in Q/DQ form, which say where values are rounded to 8 bits and no more.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// Which products of two dequantised operands a device does faster on their codes.
enum class CodeProducts : uint8_t { All, OnTensorCores, None };

// Keeps values as codes for as long as it can: views, gathers, maximum pools and concats work on
// the codes. So do those matmuls and convolutions, which are then scaled. Other weights become
// floats. It expects a simplified function.
graph::Function propagate_quantization(const graph::Function& function, CodeProducts products);

}  // namespace lissom::passes
