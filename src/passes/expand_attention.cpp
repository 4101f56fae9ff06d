#include "passes/expand_attention.h"

#include "graph/compose.h"
#include "graph/ops/contractions.h"

namespace lissom::passes {
namespace {

using graph::Value;
using kernel::Function;

Value expand(graph::Builder& build, const graph::Node& node, std::vector<Value> operands) {
  const auto* attention = node.op.as<graph::Attention>();
  if (attention == nullptr) return {};
  const DType dtype = node.results[0].dtype;
  for (Value& operand : operands) operand = cast(build, operand, compute_type(dtype));
  const int last = operands[1].rank() - 1;
  Value scores = matmul(build, operands[0], move_axis(build, operands[1], last, last - 1));
  scores = map(build, Function::Mul, scores, attention->scale);
  if (operands.size() == 4) scores = map(build, Function::Add, {scores, operands[3]});
  Value weights = softmax(build, scores, {last});
  if (attention->guarded) {
    const Value is_void = map(build, Function::IsNan, {weights});
    weights = map(build, Function::Select, {is_void, scalar(build, weights.dtype(), 0), weights});
  }
  return cast(build, matmul(build, weights, operands[2]), dtype);
}

}  // namespace

graph::Function expand_attention(const graph::Function& function) {
  return graph::rebuild(function, expand);
}

}  // namespace lissom::passes
