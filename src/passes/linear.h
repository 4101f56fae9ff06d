// A matmul by constant weights, with the constant bias that is added to it, if any.
#pragma once

#include "passes/match.h"

namespace lissom::passes {

struct Linear {
  const Tensor* weights = nullptr;    // [k, n]
  const Tensor* bias = nullptr;       // [1, ..., 1, n]
  const graph::Node* last = nullptr;  // The add, or else the matmul.
  std::string origin;                 // Of the matmul.

  int64_t width() const { return weights->shape()[1]; }
};

std::optional<Linear> as_linear(const graph::Node& node, const Uses& uses);

// The constant, if the value repeats it along all but its last axis.
const Tensor* column_constant(const graph::Value& value);

Tensor transposed(const Tensor& matrix);

}  // namespace lissom::passes
