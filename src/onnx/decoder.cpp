#include "onnx/decoder.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::onnx {
namespace {

constexpr const char* kMaskInput = "attention_mask";

// A branch may have outputs of the very names that its If has.
void splice_branch(Graph& graph, const Node& choice, bool has_past) {
  const auto found = choice.attributes.find(has_past ? "then_branch" : "else_branch");
  const auto* subgraph =
      found != choice.attributes.end() ? std::get_if<Subgraph>(&found->second) : nullptr;
  if (subgraph == nullptr || (*subgraph)->outputs.size() != choice.outputs.size()) {
    fail("node \"{}\" (If) is malformed", choice.name);
  }
  const Graph& branch = **subgraph;
  graph.nodes.insert(graph.nodes.end(), branch.nodes.begin(), branch.nodes.end());
  graph.initializers.insert(branch.initializers.begin(), branch.initializers.end());
  for (size_t i = 0; i < choice.outputs.size(); ++i) {
    if (branch.outputs[i] == choice.outputs[i]) continue;
    graph.nodes.push_back(
        {.op_type = "Identity", .inputs = {branch.outputs[i]}, .outputs = {choice.outputs[i]}});
  }
}

}  // namespace

Model with_state(Model model, bool has_past) {
  Graph& graph = model.graph;
  const auto merger = std::ranges::find_if(graph.nodes, [](const Node& node) {
    return operator_name(node) == "If" && node.inputs == std::vector<std::string>{kBranchInput};
  });
  if (merger != graph.nodes.end()) {
    const Node choice = std::move(*merger);
    graph.nodes.erase(merger);
    splice_branch(graph, choice, has_past);
  }
  for (Node& node : graph.nodes) {
    if (operator_name(node) != "com.microsoft.GroupQueryAttention") continue;
    if (std::ranges::count(graph.inputs, kMaskInput, &Input::name) == 0) {
      fail("node \"{}\" (GroupQueryAttention) needs the model to have an input \"{}\"", node.name,
           kMaskInput);
    }
    node.inputs.resize(kTokenMaskInput);
    node.inputs.emplace_back(kMaskInput);
  }
  return model;
}

}  // namespace lissom::onnx
