// What the compiler leaves for load_cublas: a Product, then any weights, then any bias.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace lissom::runtime::libraries {

// activation(left x right + residual + bias), summed in f32. It is stored in .lsm files as it lies
// in memory, so it has no padding.
struct Product {
  enum class Activation : uint8_t { None, Relu, TanhGelu };

  int64_t workspace_bytes = 0;
  int64_t bias_offset = 0;  // From the start of the weights, in bytes.
  // Positions among the region's inputs. Without a `right` there are weights, as [columns, depth].
  int8_t left = 0;
  int8_t right = -1;
  int8_t residual = -1;
  DType dtype = DType::F32;  // Of all the arrays.
  Activation activation = Activation::None;
  bool allows_tf32 = false;
  bool has_bias = false;
  uint8_t unused = 0;
};

}  // namespace lissom::runtime::libraries
