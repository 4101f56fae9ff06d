// The pass for models in Q/DQ form, which say where values are rounded to 8 bits and no more.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// Keeps values as codes for as long as it can: views, gathers, maximum pools and concats work on
// the codes. If asked, so do matmuls and convolutions of two dequantised operands, which are then
// scaled. Other weights become floats. It expects a simplified function.
graph::Function propagate_quantization(const graph::Function& function, bool multiplies_codes);

}  // namespace lissom::passes
