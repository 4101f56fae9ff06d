#include "tools/quantize/layers.h"

#include <algorithm>
#include <numeric>

#include "base/str.h"
#include "onnx/order.h"

namespace lissom::tools::quantize {
namespace {

using onnx::Node;

bool is_convolution(const Node& node) { return is_any_of(node, {"Conv", "ConvTranspose"}); }

bool is_elementwise(const Node& node) {
  return is_any_of(node, {"Add",       "BatchNormalization",
                          "Clip",      "Div",
                          "Elu",       "Erf",
                          "Gelu",      "HardSigmoid",
                          "HardSwish", "Identity",
                          "LeakyRelu", "Mish",
                          "Mul",       "PRelu",
                          "Relu",      "Selu",
                          "Sigmoid",   "Softplus",
                          "Sub",       "Sum",
                          "Swish",     "Tanh"});
}

// The importer has checked the permutation.
Tensor transposed(const Tensor& tensor, const Node& node) {
  std::vector<int64_t> reversed(tensor.shape().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Tensor::Sizes shape;
  Tensor::Sizes strides;
  for (int64_t axis : attribute_or(node, "perm", reversed)) {
    if (axis < 0) axis += std::ssize(reversed);
    shape.push_back(tensor.shape().at(axis));
    strides.push_back(tensor.strides().at(axis));
  }
  return tensor.view(shape, strides);
}

std::optional<int> channel_axis(const Node& node) {
  if (node.op_type == "Conv" || attribute_or<int64_t>(node, "transB", 0) != 0) return 0;
  // The filters of a grouped ConvTranspose have no one axis for its output channels.
  return attribute_or<int64_t>(node, "group", 1) == 1 ? std::optional(1) : std::nullopt;
}

}  // namespace

bool is_any_of(const Node& node, std::initializer_list<std::string_view> types) {
  return node.domain.empty() && std::ranges::count(types, node.op_type) > 0;
}

bool is_layer(const Node& node) {
  return (is_convolution(node) || is_any_of(node, {"Gemm", "MatMul"})) && node.inputs.size() >= 2 &&
         !node.outputs.empty();
}

std::vector<std::string> captured_by(const Node& node) {
  std::vector<std::string> names;
  for (const auto& [key, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<onnx::Subgraph>(&attribute);
    if (subgraph == nullptr) continue;
    for (const std::string_view name : onnx::names_captured_by(**subgraph))
      names.emplace_back(name);
  }
  return names;
}

Network::Network(const onnx::Graph& graph) : graph_(graph) {
  for (const auto& [name, initializer] : graph.initializers) {
    if (const auto* tensor = std::get_if<Tensor>(&initializer)) facts_[name].constant = *tensor;
  }
  for (const onnx::Input& input : graph.inputs) facts_[input.name] = {.varies = true};
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Facts result = follow(position);
    for (const std::string& name : graph.nodes[position].outputs) {
      if (!name.empty()) facts_[name] = result;
    }
  }
  for (const std::string& name : graph.outputs) facts_[name].escapes = true;
  for (size_t position = 0; position < graph.nodes.size(); ++position) claim_edges(position);
}

const Network::Facts& Network::facts(const std::string& tensor) const {
  static const Facts none;
  const auto found = facts_.find(tensor);
  return found == facts_.end() ? none : found->second;
}

// Notes what the node reads, and gives what holds of its results.
Network::Facts Network::follow(size_t position) {
  const Node& node = graph_.nodes[position];
  Facts result;
  if (is_any_of(node, {"Shape", "Size"})) return result;
  const auto take_in = [&](const Facts& operand) {
    result.varies |= operand.varies;
    result.is_image |= operand.is_image;
    if (operand.latest > result.latest) result.is_fused = true;
    result.latest = std::max(result.latest, operand.latest);
    if (operand.latest == result.latest) result.is_fused &= operand.is_fused;
  };
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.inputs[input].empty()) continue;
    facts_[node.inputs[input]].readers.push_back({position, input});
    take_in(facts(node.inputs[input]));
  }
  for (const std::string& name : captured_by(node)) {
    facts_[name].escapes = true;
    take_in(facts(name));
  }
  result.is_fused &= is_elementwise(node);

  if (is_layer(node)) {
    result.latest = static_cast<int>(layers_.size());
    result.is_fused = true;
    result.is_image |= is_convolution(node);
    layers_.push_back(make_layer(position));
  } else if (is_any_of(node, {"Constant"}) && node.attributes.contains("value")) {
    const auto* value = std::get_if<Tensor>(&node.attributes.at("value"));
    if (value != nullptr) result.constant = *value;
  } else if (is_any_of(node, {"Identity", "Transpose"})) {
    result.constant = facts(node.inputs.at(0)).constant;
    if (result.constant && node.op_type == "Transpose") {
      result.constant = transposed(*result.constant, node);
    }
  }
  return result;
}

Layer Network::make_layer(size_t position) const {
  const Node& node = graph_.nodes[position];
  Layer layer = {position, node.name.empty() ? node.outputs[0] : node.name, node.op_type};
  const std::optional<Tensor>& weights = facts(node.inputs[1]).constant;
  if (!weights) {
    layer.obstacle = "its second factor is computed";
  } else if (weights->dtype() != DType::F32) {
    layer.obstacle = str("its weights are {}, not f32", weights->dtype());
  } else if (weights->count() == 0 || (node.op_type == "MatMul" && weights->shape().size() != 2)) {
    layer.obstacle = str("its weights have the shape {}", weights->shape());
  } else if (!varies(node.inputs[0])) {
    layer.obstacle = "it does not depend on the inputs";
  } else {
    layer.weights = *weights;
    layer.axis = channel_axis(node);
    if (node.inputs.size() > 2) layer.bias = facts(node.inputs[2]).constant;
    layer.edges = {{position, 0}};
  }
  return layer;
}

// The convolution whose kernel would compute the tensor, if it can be quantised.
Layer* Network::host_of(const std::string& tensor) {
  const Facts& own = facts(tensor);
  if (!own.is_fused) return nullptr;
  Layer& layer = layers_[own.latest];
  return layer.obstacle.empty() && is_convolution(graph_.nodes[layer.node]) ? &layer : nullptr;
}

// A transformer's residual has outliers that 8 bits would not hold, so only convolutions claim any.
void Network::claim_edges(size_t position) {
  const Node& node = graph_.nodes[position];
  if (is_any_of(node, {"AveragePool", "GlobalAveragePool", "ReduceMean"})) {
    const std::string& pooled = node.inputs.at(0);
    Layer* host = host_of(pooled);
    if (host != nullptr && readers(pooled).size() == 1 && !escapes(pooled)) {
      host->edges.push_back({position, 0});
    }
  }
  if (!is_any_of(node, {"Add", "Sum"}) || node.inputs.size() != 2) return;
  for (const size_t input : {0, 1}) {
    const Facts& residual = facts(node.inputs[input]);
    const std::string& own = node.inputs[1 - input];
    Layer* host = host_of(own);
    if (host != nullptr && residual.is_image && residual.latest < facts(own).latest) {
      host->edges.push_back({position, input});
    }
  }
}

}  // namespace lissom::tools::quantize
