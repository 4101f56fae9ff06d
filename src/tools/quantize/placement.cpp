#include "tools/quantize/placement.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "base/str.h"

namespace lissom::tools::quantize {
namespace {

using onnx::Node;
using Names = std::unordered_set<std::string>;

// How many of its first inputs the node only picks elements from. Rounding those is the same as
// rounding its results.
size_t moved_inputs(const Node& node) {
  if (is_any_of(node, {"Concat"})) return node.inputs.size();
  if (is_any_of(node, {"Resize"})) {
    const bool picks = attribute_or<std::string>(node, "mode", "nearest") == "nearest" &&
                       attribute_or<std::string>(node, "coordinate_transformation_mode", "") !=
                           "tf_crop_and_resize";
    return picks ? 1 : 0;
  }
  return is_any_of(node, {"DepthToSpace", "Flatten", "GlobalMaxPool", "MaxPool", "Reshape", "Slice",
                          "SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"})
             ? 1
             : 0;
}

// The edges that carry codes, and their scales. Where all that a mover gives is read as codes, it
// is given codes, so that the kernel before it stores no floats. Its two sides then share a scale.
class Coding {
 public:
  Coding(const Network& network, std::span<const CodedLayer> layers, const Scales& scales)
      : network_(network) {
    for (const CodedLayer& coded : layers) {
      for (const Edge edge : coded.layer->edges) {
        edges_.insert(edge);
        scales_[network.tensor(edge)] = scales.at(network.tensor(edge));
      }
    }
    for (size_t position = network.graph().nodes.size(); position-- > 0;) pass_back(position);
  }

  bool has(Edge edge) const { return edges_.contains(edge); }

  // A tensor that was always 0 has no range, and any will do.
  float scale(const std::string& tensor) const {
    const float found = scales_.at(leader(tensor));
    return found > 0 ? found : 1.0F / INT8_MAX;
  }

 private:
  bool is_only_read_as_codes(const std::string& tensor) const {
    return !network_.escapes(tensor) &&
           std::ranges::all_of(network_.readers(tensor), [&](Edge edge) { return has(edge); });
  }

  void pass_back(size_t position) {
    const Node& node = network_.graph().nodes[position];
    const auto inputs = std::span(node.inputs).first(moved_inputs(node));
    const auto is_image = [&](const auto& name) { return network_.follows_convolution(name); };
    const auto is_coded = [&](const auto& name) { return is_only_read_as_codes(name); };
    const auto is_read = [&](const auto& name) { return !network_.readers(name).empty(); };
    if (inputs.empty() || !std::ranges::all_of(inputs, is_image) ||
        !std::ranges::all_of(node.outputs, is_coded) ||
        std::ranges::none_of(node.outputs, is_read)) {
      return;
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      edges_.insert({position, input});
      share_scale(inputs[0], inputs[input]);
    }
    for (const std::string& name : node.outputs) share_scale(inputs[0], name);
  }

  std::string leader(std::string tensor) const {
    while (leaders_.contains(tensor)) tensor = leaders_.at(tensor);
    return tensor;
  }

  void share_scale(const std::string& a, const std::string& b) {
    const std::string first = leader(a);
    const std::string second = leader(b);
    if (first == second) return;
    leaders_[second] = first;
    scales_[first] = std::max(scales_[first], scales_[second]);
  }

  const Network& network_;
  std::set<Edge> edges_;
  std::unordered_map<std::string, std::string> leaders_;
  Scales scales_;  // A leader's is that of its whole group.
};

void add_names(const onnx::Graph& graph, Names& names) {
  for (const onnx::Input& input : graph.inputs) names.insert(input.name);
  for (const auto& initializer : graph.initializers) names.insert(initializer.first);
  for (const Node& node : graph.nodes) {
    names.insert(node.name);
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const auto& [key, attribute] : node.attributes) {
      if (const auto* subgraph = std::get_if<onnx::Subgraph>(&attribute))
        add_names(**subgraph, names);
    }
  }
}

// Drops the float weights that nothing reads any more, and the nodes that led to them.
void remove_unused_weights(onnx::Graph& graph) {
  Names used(graph.outputs.begin(), graph.outputs.end());
  for (const onnx::Input& input : graph.inputs) used.insert(input.name);
  std::vector<Node> kept;
  for (Node& node : graph.nodes | std::views::reverse) {
    if (is_any_of(node, {"Constant", "Identity", "Transpose"}) &&
        !used.contains(node.outputs.at(0))) {
      continue;
    }
    used.insert(node.inputs.begin(), node.inputs.end());
    for (const std::string& name : captured_by(node)) used.insert(name);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  std::erase_if(graph.initializers, [&](const auto& entry) { return !used.contains(entry.first); });
}

class Inserter {
 public:
  explicit Inserter(const onnx::Graph& graph) : graph_(graph) {
    add_names(graph, names_);
    graph_.nodes.clear();
  }

  void add(Node node) { graph_.nodes.push_back(std::move(node)); }

  // Each gives the name of what the codes stand for. All readers of a tensor share its codes.
  std::string rounded(const std::string& tensor, float step) {
    std::string& result = rounded_[tensor];
    if (!result.empty()) return result;
    Tensor steps(DType::F32, {});
    steps.set_float(0, step);
    const auto [scale, zero] = add_grid(tensor, steps);
    const std::string codes = add_node("QuantizeLinear", {tensor, scale, zero}, tensor + "/codes");
    return result = add_node("DequantizeLinear", {codes, scale, zero}, tensor + "/rounded");
  }

  std::string weights(const std::string& tensor, const CodedLayer& coded) {
    const std::string codes = add_constant(tensor + "/codes", coded.weights.codes);
    const auto [scale, zero] = add_grid(tensor, coded.weights.scales);
    std::string result = add_node("DequantizeLinear", {codes, scale, zero}, tensor + "/rounded");
    if (coded.layer->axis) graph_.nodes.back().attributes["axis"] = int64_t{*coded.layer->axis};
    return result;
  }

  onnx::Graph finish() && {
    remove_unused_weights(graph_);
    return std::move(graph_);
  }

 private:
  std::string new_name(const std::string& hint) {
    std::string name = hint;
    for (int i = 2; !names_.insert(name).second; ++i) name = str("{}_{}", hint, i);
    return name;
  }

  std::string add_constant(const std::string& hint, const Tensor& value) {
    return graph_.initializers.emplace(new_name(hint), value).first->first;
  }

  std::pair<std::string, std::string> add_grid(const std::string& tensor, const Tensor& scales) {
    return {add_constant(tensor + "/scale", scales),
            add_constant(tensor + "/zero", Tensor(DType::I8, scales.shape()))};
  }

  std::string add_node(const char* type, std::vector<std::string> inputs, const std::string& hint) {
    const std::string name = new_name(hint);
    add({.name = name, .op_type = type, .inputs = std::move(inputs), .outputs = {name}});
    return name;
  }

  onnx::Graph graph_;
  Names names_;
  std::unordered_map<std::string, std::string> rounded_;
};

}  // namespace

onnx::Graph with_codes(const Network& network, std::span<const CodedLayer> layers,
                       const Scales& scales) {
  const Coding coding(network, layers, scales);
  std::unordered_map<size_t, const CodedLayer*> by_node;
  for (const CodedLayer& coded : layers) by_node[coded.layer->node] = &coded;

  Inserter inserter(network.graph());
  for (size_t position = 0; position < network.graph().nodes.size(); ++position) {
    Node node = network.graph().nodes[position];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      std::string& name = node.inputs[input];
      if (coding.has({position, input})) name = inserter.rounded(name, coding.scale(name));
    }
    if (const auto coded = by_node.find(position); coded != by_node.end()) {
      node.inputs[1] = inserter.weights(node.inputs[1], *coded->second);
    }
    inserter.add(std::move(node));
  }
  return std::move(inserter).finish();
}

}  // namespace lissom::tools::quantize
