#include "onnx/fold.h"

#include <algorithm>

#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"

namespace lissom::onnx {
namespace {

constexpr int64_t kMostElements = 4096;

bool is_small(const graph::Type& type) {
  return type.is_plain() && all_constant(type.shape) && type.count().value() <= kMostElements;
}

std::optional<Tensor> from_elements(const graph::Type& type) {
  if (!type.elements || !all_constant(*type.elements)) return std::nullopt;
  Tensor::Sizes shape;
  for (const Dim& size : type.shape) shape.push_back(size.value());
  Tensor tensor(type.dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, (*type.elements)[i].value());
  return tensor;
}

bool needs_operands(const graph::Node& node) {
  if (node.op.as<graph::KernelCall>() != nullptr) return false;
  return !node.op.on_host() && !node.results[0].elements && is_small(node.results[0]);
}

}  // namespace

std::optional<Tensor> Folder::fold(graph::Value value) {
  std::vector<const graph::Node*> pending = {value.node};
  while (!pending.empty()) {
    const graph::Node* node = pending.back();
    const auto missing = std::ranges::find_if(
        node->operands, [&](graph::Value operand) { return !folded_.contains(operand.node); });
    if (needs_operands(*node) && missing != node->operands.end()) {
      pending.push_back(missing->node);
    } else {
      if (!folded_.contains(node)) folded_[node] = compute(*node);
      pending.pop_back();
    }
  }
  return folded_[value.node];
}

std::optional<Tensor> Folder::compute(const graph::Node& node) const {
  if (const auto* constant = node.op.as<graph::Constant>()) return constant->value;
  if (!needs_operands(node)) return from_elements(node.results[0]);
  if (node.op.as<graph::Input>() != nullptr || !all_constant(sizes_in(node.op)))
    return std::nullopt;
  std::vector<Tensor> operands;
  for (const graph::Value& operand : node.operands) {
    const std::optional<Tensor>& known = folded_.at(operand.node);
    if (!known || known->count() > kMostElements) return std::nullopt;
    operands.push_back(*known);
  }
  return interpret::evaluate(node, operands);
}

}  // namespace lissom::onnx
