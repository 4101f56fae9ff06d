#include <algorithm>

#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/views.h"
#include "passes/decoder/passes.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using graph::Value;

// The [batch, groups, repeats, keys, depth] of which `rows` merges the second and third axes.
Value before_merging(Value rows) {
  if (rows.rank() != 4 || rows.made_by<graph::Reshape>() == nullptr) return {};
  const Value repeated = rows.operand(0);
  if (repeated.rank() != 5 || repeated.made_by<graph::Broadcast>() == nullptr) return {};
  const Shape& shape = repeated.shape();
  const bool merges = rows.shape() == Shape{shape[0], shape[1] * shape[2], shape[3], shape[4]};
  return merges && repeated.operand(0).shape()[2] == 1 ? repeated : Value();
}

Value regroup(graph::Builder& build, const graph::Node& node, std::vector<Value> operands) {
  if (node.op.as<graph::Attention>() == nullptr) return {};
  const Value keys = before_merging(operands[1]);
  const Value values = before_merging(operands[2]);
  if (!keys || !values || keys.shape()[1] != values.shape()[1]) return {};
  for (Value& operand : operands) {
    Shape shape = operand.shape();
    shape[1] = keys.shape()[1];
    shape.insert(shape.begin() + 2, keys.shape()[2]);
    operand = reshape(build, operand, shape);
  }
  operands[1] = keys;
  operands[2] = values;
  return reshape(build, build(node.op, std::move(operands)), node.results[0].shape);
}

}  // namespace

graph::Function group_heads(const graph::Function& function) {
  const auto repeats = [](const auto& node) {
    return node->op.name() == graph::Broadcast::name && node->results[0].rank() == 5;
  };
  if (std::ranges::none_of(function.nodes, repeats)) return remove_dead_code(function);
  // Finding an attention leaves its keys behind transposes that cancel.
  return remove_dead_code(graph::rebuild(simplify(function), regroup));
}

}  // namespace lissom::passes
