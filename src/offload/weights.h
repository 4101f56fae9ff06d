// Weights in the type that a library takes them in.
#pragma once

#include "base/tensor.h"

namespace lissom::offload {

// Dense. Both types are f32 or half types.
Tensor converted(const Tensor& weights, DType dtype);

}  // namespace lissom::offload
