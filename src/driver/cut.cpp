#include "driver/cut.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "onnx/order.h"

namespace lissom::driver {
namespace {

bool has_value(const onnx::Graph& graph, const std::string& name) {
  const auto makes_it = [&](const onnx::Node& node) {
    return std::ranges::count(node.outputs, name) > 0;
  };
  return graph.initializers.contains(name) ||
         std::ranges::count(graph.inputs, name, &onnx::Input::name) > 0 ||
         std::ranges::any_of(graph.nodes, makes_it);
}

}  // namespace

void cut_at(onnx::Graph& graph, const std::vector<std::string>& outputs) {
  for (const std::string& name : outputs) {
    if (!has_value(graph, name)) fail("output_names: the main graph has no value \"{}\"", name);
  }
  std::unordered_set<std::string_view> needed(outputs.begin(), outputs.end());
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name);
  };
  std::vector<const onnx::Node*> order = onnx::in_running_order(graph);
  std::ranges::reverse(order);
  std::vector<onnx::Node> kept;
  for (const onnx::Node* node : order) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    kept.push_back(*node);
    for (const std::string_view name : onnx::names_used_by(*node)) needed.insert(name);
  }
  std::erase_if(graph.inputs, [&](const onnx::Input& input) { return !is_needed(input.name); });
  graph.nodes.assign(kept.rbegin(), kept.rend());
  graph.outputs = outputs;
}

}  // namespace lissom::driver
