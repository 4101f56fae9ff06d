#include "stale_shapes.h"

#include <algorithm>

#include "onnx/order.h"

namespace lissom::ort {
namespace {

using Names = std::set<std::string>;

constexpr int64_t kUnlikelySize = 1009;

bool varies(const onnx::Size& size) { return std::holds_alternative<std::string>(size); }

std::span<const onnx::Size> sizes_of(const onnx::Input& type) {
  return type.shape ? *type.shape : std::span<const onnx::Size>();
}

Names results_in(const onnx::Graph& graph) {
  Names names;
  for (const onnx::Node& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

// The values with a size that callers choose. Others may only seem to vary, where ONNX Runtime's
// inference has given up.
Names varying_values(const Outline& graph, const Names& results) {
  Names values;
  std::set<onnx::Size> chosen;
  for (const auto& [name, type] : graph.types) {
    if (results.contains(name)) continue;
    for (const onnx::Size& size : sizes_of(type)) {
      if (!varies(size)) continue;
      values.insert(name);
      if (!std::get<std::string>(size).empty()) chosen.insert(size);
    }
  }
  const auto is_chosen = [&](const onnx::Size& size) { return chosen.contains(size); };
  for (const auto& [name, type] : graph.types) {
    if (std::ranges::any_of(sizes_of(type), is_chosen)) values.insert(name);
  }
  return values;
}

// The node at an unlikely size, and then a reshape of its result to the declared shape.
onnx::Model trial_of(const Outline& graph, const onnx::Node& node, const onnx::Input& result) {
  onnx::Model trial{.opset = graph.model.opset, .ir_version = graph.model.ir_version};
  const std::vector<std::string_view> used = onnx::names_used_by(node);
  for (const std::string& name : Names(used.begin(), used.end())) {
    if (const auto constant = graph.model.graph.initializers.find(name);
        constant != graph.model.graph.initializers.end()) {
      trial.graph.initializers.insert(*constant);
    } else if (!name.empty()) {
      auto& shape = trial.graph.inputs.emplace_back(graph.types.at(name)).shape;
      if (shape) std::ranges::replace_if(*shape, varies, onnx::Size(kUnlikelySize));
    }
  }
  Tensor declared(DType::I64, {std::ssize(*result.shape)});
  for (int64_t i = 0; i < declared.count(); ++i) {
    declared.set_int(i, std::get<int64_t>((*result.shape)[i]));
  }
  const std::string shape = result.name + "/declared shape";
  trial.graph.initializers[shape] = declared;
  trial.graph.outputs = {result.name + "/as declared"};
  trial.graph.nodes = {node, {"", "", "Reshape", {result.name, shape}, trial.graph.outputs}};
  return trial;
}

}  // namespace

// Only a node that turns a varying size into a fixed shape can show it, and there are few of those.
std::optional<std::string> StaleShapes::look_through(const Outline& main,
                                                     const TryImport& try_import) {
  const Names results = results_in(main.model.graph);
  const Names varying = varying_values(main, results);
  const auto is_varying = [&](const std::string& name) { return varying.contains(name); };
  for (const onnx::Node& node : main.model.graph.nodes) {
    if (node.op_type == "Shape" || node.outputs.empty() || node.outputs[0].empty()) continue;
    const onnx::Input& result = main.types.at(node.outputs[0]);
    const bool is_fixed = !sizes_of(result).empty() && std::ranges::none_of(*result.shape, varies);
    if (!is_fixed || std::ranges::none_of(node.inputs, is_varying)) continue;
    const std::optional<capi::Refusal> refusal = try_import(trial_of(main, node, result));
    if (!refusal || refusal->node != 1U) continue;
    untrusted_.insert(results.begin(), results.end());
    return result.name;
  }
  return std::nullopt;
}

void StaleShapes::forget(Outline& graph) const {
  for (auto& [name, type] : graph.types) {
    if (!type.shape || !untrusted_.contains(name)) continue;
    std::ranges::replace_if(*type.shape, std::not_fn(varies), onnx::Size(std::string()));
  }
}

}  // namespace lissom::ort
