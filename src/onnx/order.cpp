#include "onnx/order.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace lissom::onnx {
namespace {

using Names = std::vector<std::string_view>;

void add_used_names(const Node& node, Names& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<Subgraph>(&attribute);
    if (subgraph == nullptr) continue;
    const Names inner = names_captured_by(**subgraph);
    names.insert(names.end(), inner.begin(), inner.end());
  }
}

}  // namespace

Names names_captured_by(const Graph& graph) {
  Names names(graph.outputs.begin(), graph.outputs.end());
  std::unordered_set<std::string_view> own;
  for (const Input& input : graph.inputs) own.insert(input.name);
  for (const auto& initializer : graph.initializers) own.insert(initializer.first);
  for (const Node& node : graph.nodes) {
    own.insert(node.outputs.begin(), node.outputs.end());
    add_used_names(node, names);
  }
  std::erase_if(names, [&](std::string_view name) { return own.contains(name); });
  return names;
}

Names names_used_by(const Node& node) {
  Names names;
  add_used_names(node, names);
  return names;
}

std::vector<const Node*> in_running_order(const Graph& graph) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) makers.emplace(name, i);
  }
  makers.erase("");

  std::vector<const Node*> order;
  std::vector<bool> is_met(graph.nodes.size());
  std::vector<std::pair<const Node*, Names>> waiting;  // Each with the names still to look at.
  const auto meet = [&](size_t position) {
    if (is_met[position]) return;
    is_met[position] = true;
    waiting.emplace_back(&graph.nodes[position], names_used_by(graph.nodes[position]));
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (meet(i); !waiting.empty();) {
      auto& [node, names] = waiting.back();
      if (names.empty()) {
        order.push_back(node);
        waiting.pop_back();
        continue;
      }
      const auto maker = makers.find(names.back());
      names.pop_back();
      if (maker != makers.end()) meet(maker->second);
    }
  }
  return order;
}

}  // namespace lissom::onnx
