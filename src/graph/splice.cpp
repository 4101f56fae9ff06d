#include "graph/splice.h"

namespace lissom::graph {

std::vector<Value> renewed_values(std::span<const Value> old, const Renewed& renewed) {
  std::vector<Value> values;
  values.reserve(old.size());
  for (const Value value : old) values.push_back(renewed.at(value));
  return values;
}

void copy_node(Builder& build, const Node& node, Renewed& renewed) {
  build.set_origin(node.origin);
  const Node& made = build.add(node.op, renewed_values(node.operands, renewed));
  for (int i = 0; i < std::ssize(node.results); ++i) renewed[node.result(i)] = made.result(i);
}

std::vector<Value> splice(Builder& build, const Function& function, Renewed given) {
  for (const auto& node : function.nodes) {
    if (!given.contains(node->result())) copy_node(build, *node, given);
  }
  std::vector<Value> outputs;
  outputs.reserve(function.outputs.size());
  for (const Output& output : function.outputs) outputs.push_back(given.at(output.value));
  return outputs;
}

Renewed with_inputs(const Function& function, std::span<const Value> operands) {
  Renewed renewed;
  for (size_t i = 0; i < operands.size(); ++i) renewed[function.inputs[i]] = operands[i];
  return renewed;
}

}  // namespace lissom::graph
