#include "passes/fuse/offloads.h"

#include "graph/compose.h"
#include "graph/ops/sources.h"
#include "graph/splice.h"
#include "passes/fuse/kinds.h"

namespace lissom::passes::fusion {

DType taken_as(const Node& node, Value operand) {
  const auto* offload = node.op.as<graph::Offload>();
  return offload != nullptr ? offload->stored_type(operand.dtype()) : operand.dtype();
}

bool has_narrow_border(const Node& node) {
  const auto* offload = node.op.as<graph::Offload>();
  return offload != nullptr && is_half(offload->stored);
}

std::vector<std::optional<DType>> find_narrow_borders(const graph::Function& function) {
  std::vector<std::optional<DType>> types(function.nodes.size());
  std::vector<Value> wide;
  wide.reserve(function.outputs.size());
  for (const graph::Output& output : function.outputs) wide.push_back(output.value);
  for (const auto& node : function.nodes) {
    if (!stands_alone(*node)) continue;
    for (const Value operand : node->operands) {
      types[operand.node->position] = taken_as(*node, operand);
      if (taken_as(*node, operand) == operand.dtype()) wide.push_back(operand);
    }
  }
  for (const Value value : wide) types[value.node->position].reset();
  return types;
}

graph::Function with_stored_border(const graph::Offload& offload) {
  const graph::Function& body = *offload.body[0];
  graph::Builder build(body.name);
  std::vector<Value> inputs;
  inputs.reserve(body.inputs.size());
  for (const Value input : body.inputs) {
    inputs.push_back(build.input(input.made_by<graph::Input>()->label,
                                 offload.stored_type(input.dtype()), input.shape()));
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = cast(build, inputs[i], body.inputs[i].dtype());
  const std::vector<Value> results = splice(build, body, with_inputs(body, inputs));
  std::vector<graph::Output> outputs = body.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].value = cast(build, results[i], offload.stored_type(results[i].dtype()));
  }
  return std::move(build).finish(std::move(outputs));
}

}  // namespace lissom::passes::fusion
