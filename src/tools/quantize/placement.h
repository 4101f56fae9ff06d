// Puts QuantizeLinear and DequantizeLinear into a graph.
#pragma once

#include <span>

#include "tools/quantize/table.h"
#include "tools/quantize/weights.h"

namespace lissom::tools::quantize {

struct CodedLayer {
  const Layer* layer = nullptr;
  CodedWeights weights;
};

// The graph with these layers in INT8. `scales` has those of all their edges. The graph's own
// values keep their names, and its outputs are not rounded.
onnx::Graph with_codes(const Network& network, std::span<const CodedLayer> layers,
                       const Scales& scales);

}  // namespace lissom::tools::quantize
