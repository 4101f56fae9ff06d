#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// By position. A node with no result is there for its effect.
std::vector<bool> find_live(const Function& function) {
  std::vector<bool> live(function.nodes.size());
  for (const Output& output : function.outputs) live[output.value.node->position] = true;
  for (size_t i = live.size(); i-- > 0;) {
    const Node& node = *function.nodes[i];
    if (node.results.empty() || node.op.as<Input>() != nullptr) live[i] = true;
    if (!live[i]) continue;
    for (const Value& operand : node.operands) live[operand.node->position] = true;
  }
  return live;
}

}  // namespace

Function remove_dead_code(const Function& function) {
  const std::vector<bool> live = find_live(function);
  std::vector<const Node*> copies(live.size());
  const auto copy_of = [&](const Value& value) {
    return copies[value.node->position]->result(value.index);
  };
  Builder build(function.name);
  for (const auto& node : function.nodes) {
    if (!live[node->position]) continue;
    std::vector<Value> operands;
    for (const Value& operand : node->operands) operands.push_back(copy_of(operand));
    build.set_origin(node->origin);
    copies[node->position] = &build.add(node->op, std::move(operands));
  }
  std::vector<Output> outputs = function.outputs;
  for (Output& output : outputs) output.value = copy_of(output.value);
  return std::move(build).finish(std::move(outputs));
}

}  // namespace lissom::passes
