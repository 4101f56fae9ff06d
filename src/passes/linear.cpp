#include "passes/linear.h"

#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"

namespace lissom::passes {

std::optional<Linear> as_linear(const graph::Node& node, const Uses& uses) {
  if (node.op.as<graph::MatMul>() == nullptr || node.operands[1].rank() != 2) return {};
  // Sums of bytes are scaled in their own kernels, which no rewrite of a layer would reach.
  if (node.results[0].dtype != node.operands[1].dtype()) return {};
  Linear layer{.weights = constant_of(node.operands[1]), .last = &node, .origin = node.origin};
  if (layer.weights == nullptr || layer.weights->count() == 0) return {};
  const graph::Node* add = uses.only_user(node.result());
  if (add == nullptr || add->op.as<graph::Map>() == nullptr) return layer;
  if (!is_map(add->result(), kernel::Function::Add)) return layer;
  layer.bias = column_constant(add->operands[add->operands[0].node == &node ? 1 : 0]);
  if (layer.bias != nullptr) layer.last = add;
  return layer;
}

const Tensor* column_constant(const graph::Value& value) {
  const Tensor* constant = constant_of(before_broadcast(value));
  if (constant == nullptr || value.rank() == 0) return nullptr;
  const bool is_row = constant->count() == constant->shape().back();
  return is_row && value.shape().back() == constant->count() ? constant : nullptr;
}

Tensor transposed(const Tensor& matrix) {
  return matrix.view({matrix.shape()[1], matrix.shape()[0]},
                     {matrix.strides()[1], matrix.strides()[0]});
}

}  // namespace lissom::passes
