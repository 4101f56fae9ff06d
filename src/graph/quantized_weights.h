// Arithmetic on weights of 8 bits, which are too many for the interpreter. Results lie in memory in
// the order of the first operand's axes, and the other operands broadcast to its shape.
#pragma once

#include "base/tensor.h"

namespace lissom::graph {

// As the primitives of these names.
Tensor quantize_weights(const Tensor& reals, const Tensor& scale, const Tensor& zero);
Tensor dequantize_weights(const Tensor& codes, const Tensor& scale, const Tensor& zero);

// Each u8 less 128, as an i8.
Tensor to_signed_weights(const Tensor& codes);

// The i32 sums over the axes, which stay with size 1.
Tensor sum_weights(const Tensor& codes, const std::vector<int64_t>& axes);

}  // namespace lissom::graph
