// The pattern that cuBLASLt computes in one call: a matmul and its epilogue.
#pragma once

#include <vector>

#include "passes/match.h"
#include "runtime/libraries/cublas.h"

namespace lissom::offload::cublas {

// activation(matmul + bias + residual), where the two sums may come in either order.
struct Pattern {
  std::vector<const graph::Node*> nodes;  // The matmul comes first.
  const Tensor* bias = nullptr;
  graph::Value residual;
  runtime::libraries::Product::Activation activation{};
};

// The longest that starts with this matmul.
Pattern match_pattern(const graph::Node& matmul, const passes::Uses& uses,
                      const graph::Function& function);

}  // namespace lissom::offload::cublas
