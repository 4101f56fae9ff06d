// The weights of MatMulNBits, which has a row of blocks for each column of the product.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

struct Blocks {
  int bits;
  int64_t size;
  int64_t depth;
  int64_t columns;

  int64_t count() const { return divide_up(depth, size); }
  int64_t row_bytes() const { return count() * divide_up(size * bits, 8); }
  int64_t zero_bytes() const { return divide_up(count() * bits, 8); }
};

// As a matrix [depth, columns]. The usual kinds stay packed, and the rest become floats.
Formula block_weights(Context& cx, const Blocks& blocks, DType to);

}  // namespace lissom::onnx
