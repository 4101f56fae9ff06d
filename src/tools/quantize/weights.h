// A layer's weights as symmetric codes.
#pragma once

#include "tools/quantize/layers.h"

namespace lissom::tools::quantize {

struct CodedWeights {
  Tensor codes;   // From -127 to 127.
  Tensor scales;  // One for each output channel, or a scalar if the layer has no axis for them.
};

// Throws an Error if a weight is not finite.
CodedWeights code_weights(const Layer& layer, float input_scale);

}  // namespace lissom::tools::quantize
