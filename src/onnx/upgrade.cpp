#include "onnx/upgrade.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace lissom::onnx {
namespace {

constexpr int64_t kOpset = 13;
constexpr int64_t kIrVersion = 7;  // The one that came with it.

template <class T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

// The list of integers that has become the second input, if the node has one.
const char* moved_attribute(const Node& node) {
  const std::string type = operator_name(node);
  const bool has_axes = type == "ReduceSum" || type == "Squeeze" || type == "Unsqueeze";
  const char* name = has_axes ? "axes" : type == "Split" ? "split" : "";
  return find_attribute<std::vector<int64_t>>(node, name) != nullptr ? name : nullptr;
}

int64_t first_axis(const Node& node) {
  const auto* axis = find_attribute<int64_t>(node, "axis");
  return axis != nullptr ? *axis : 1;
}

// These once worked on all the axes from theirs on, and now work on that one.
bool may_span_axes(const Node& node) {
  const std::string type = operator_name(node);
  return (type == "Softmax" || type == "LogSoftmax" || type == "Hardmax") && first_axis(node) != -1;
}

bool has_ratio(const Node& node) {
  return operator_name(node) == "Dropout" && node.attributes.contains("ratio");
}

bool can_convert(const Graph& graph, bool is_main) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    const auto* mode = find_attribute<std::string>(node, "coordinate_transformation_mode");
    if (mode != nullptr && *mode == "tf_half_pixel_for_nn") return false;
    if (!is_main && (moved_attribute(node) != nullptr || may_span_axes(node) || has_ratio(node))) {
      return false;
    }
    return std::ranges::all_of(node.attributes, [](const auto& attribute) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.second);
      return subgraph == nullptr || can_convert(**subgraph, false);
    });
  });
}

void move_to_input(Node& node, const std::string& attribute, Graph& graph) {
  const auto& numbers = std::get<std::vector<int64_t>>(node.attributes.at(attribute));
  node.inputs = {node.inputs.at(0), str("{}/opset13/{}", node.outputs.at(0), attribute)};
  graph.initializers[node.inputs[1]] = integer_vector(DType::I64, numbers);
  node.attributes.erase(attribute);
}

void add_flattened(const Node& node, Graph& graph) {
  const std::string& x = node.inputs.at(0);
  const auto name = [&](std::string_view part) {
    return str("{}/opset13/{}", node.outputs[0], part);
  };
  const Attributes axis = {{"axis", first_axis(node)}};
  graph.nodes.push_back({"", "", "Shape", {x}, {name("shape")}});
  graph.nodes.push_back({"", "", "Flatten", {x}, {name("rows")}, axis});
  graph.nodes.push_back({node.name, "", node.op_type, {name("rows")}, {name("result")}});
  graph.nodes.push_back({"", "", "Reshape", {name("result"), name("shape")}, node.outputs});
}

}  // namespace

Model with_opset_13(Model model, const TypesOf& types_of) {
  if (model.opset >= kOpset) return model;
  if (model.opset < 11 || !model.functions.empty() || !can_convert(model.graph, true)) {
    fail(
        "it has opset {}, and needs 13 or newer: export it again, or convert it with "
        "onnx.version_converter.convert_version(model, 13)",
        model.opset);
  }
  std::vector<std::string> spanning;
  for (const Node& node : model.graph.nodes) {
    if (may_span_axes(node)) spanning.push_back(node.outputs.at(0));
  }
  const std::vector<graph::Type> types =
      spanning.empty() ? std::vector<graph::Type>() : types_of(spanning);
  auto type = types.begin();
  for (Node& node : std::exchange(model.graph.nodes, {})) {
    if (const char* attribute = moved_attribute(node)) move_to_input(node, attribute, model.graph);
    if (has_ratio(node)) node.attributes.erase("ratio");
    if (may_span_axes(node) && first_axis(node) != (type++)->rank() - 1) {
      add_flattened(node, model.graph);
    } else {
      model.graph.nodes.push_back(std::move(node));
    }
  }
  model.opset = kOpset;
  model.ir_version = std::max(model.ir_version, kIrVersion);
  return model;
}

}  // namespace lissom::onnx
