#include "region_options.h"

#include <algorithm>
#include <set>

#include "base/str.h"

namespace lissom::ort {
namespace {

using capi::Shapes;
using SizesByName = std::map<std::string, int64_t>;

bool names_values(const std::string& key) { return key.ends_with("_shapes"); }
bool names_nodes(const std::string& key) { return key == "keep_fp32"; }

void add_node_names(const onnx::Graph& graph, std::set<std::string>& names) {
  for (const onnx::Node& node : graph.nodes) {
    names.insert(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<onnx::Subgraph>(&attribute)) add_node_names(**body, names);
    }
  }
}

// Splits a list of nodes into those that the graph has, and the others.
std::pair<std::vector<std::string>, std::vector<std::string>> sort_nodes(const onnx::Graph& graph,
                                                                         const std::string& list) {
  std::set<std::string> present;
  add_node_names(graph, present);
  std::pair<std::vector<std::string>, std::vector<std::string>> sorted;
  for (const std::string& name : items_in(list, ",")) {
    (present.contains(name) ? sorted.first : sorted.second).push_back(name);
  }
  return sorted;
}

void bind_sizes(const onnx::Input& type, const std::vector<int64_t>& shape, SizesByName& sizes) {
  if (!type.shape || type.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* name = std::get_if<std::string>(&(*type.shape)[axis]);
    if (name != nullptr && !name->empty()) sizes.emplace(*name, shape[axis]);
  }
}

// Nothing if it cannot be told, or does not vary.
std::optional<std::vector<int64_t>> shape_from(const SizesByName& sizes, const onnx::Input& type) {
  std::vector<int64_t> shape;
  bool varies = false;
  for (const onnx::Size& size : type.shape.value_or(std::vector<onnx::Size>())) {
    const auto* name = std::get_if<std::string>(&size);
    if (name != nullptr && !sizes.contains(*name)) return std::nullopt;
    shape.push_back(name != nullptr ? sizes.at(*name) : std::get<int64_t>(size));
    varies |= name != nullptr;
  }
  return varies ? std::optional(shape) : std::nullopt;
}

}  // namespace

std::optional<std::string> RegionOptions::learn_names(const Outline& main) {
  named_types_.clear();
  for (const auto& [key, value] : entries_) {
    if (names_nodes(key)) {
      const std::vector<std::string> absent = sort_nodes(main.model.graph, value).second;
      if (absent.empty()) continue;
      return str("{}: the model has no node \"{}\" after ONNX Runtime's rewrites", key, absent[0]);
    }
    if (!names_values(key)) continue;
    for (const std::string& set : items_in(value, ";")) {
      for (const auto& [name, shape] : capi::parse_shapes(set)) {
        const auto found = main.types.find(name);
        if (found == main.types.end()) return str("{}: the model has no value \"{}\"", key, name);
        named_types_.insert(*found);
      }
    }
  }
  return std::nullopt;
}

std::string RegionOptions::shapes_for(const onnx::Graph& region, const std::string& set,
                                      bool follows) const {
  const Shapes given = capi::parse_shapes(set);
  SizesByName sizes;
  for (const auto& [name, shape] : given) {
    const auto type = named_types_.find(name);
    if (follows && type != named_types_.end()) bind_sizes(type->second, shape, sizes);
  }
  std::vector<std::string> entries;
  for (const onnx::Input& input : region.inputs) {
    const auto found = given.find(input.name);
    const auto shape = found != given.end() ? found->second : shape_from(sizes, input);
    const bool can_be_spelled = input.name.find_first_of(",;") == std::string::npos;
    if (shape && can_be_spelled) entries.push_back(str("'{}':{}", input.name, join(*shape, "x")));
  }
  return join(entries, ",");
}

Entries RegionOptions::for_region(const onnx::Graph& region) const {
  const bool names_count = !entries_.contains("size_names") || entries_.at("size_names") == "equal";
  Entries entries = entries_;
  for (auto& [key, value] : entries) {
    if (names_nodes(key)) value = join(sort_nodes(region, value).first, ",");
    if (!names_values(key)) continue;
    std::vector<std::string> sets = items_in(value, ";");
    for (std::string& set : sets) set = shapes_for(region, set, names_count);
    std::erase(sets, "");
    value = join(sets, ";");
  }
  return entries;
}

}  // namespace lissom::ort
