#include "graph/ops/storage.h"

#include "graph/builder.h"
#include "graph/ops/rules.h"

namespace lissom::graph {

Type Alloc::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  require_nonnegative(cx, shape);
  return {.dtype = dtype, .shape = shape, .device = device, .scope = scope};
}

Type View::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  if (strides.size() != shape.size()) fail("the shape {} cannot have strides {}", shape, strides);
  return {cx.operand(0).dtype, shape};
}

// The kernel belongs to the module, so verify() holds the operands against its signature.
std::vector<Type> Call::infer(TypeContext& /*cx*/) const { return {}; }

Value storage_of(Value value) {
  return value.made_by<View>() != nullptr ? storage_of(value.operand(0)) : value;
}

std::map<std::string, int> count_calls(const Function& function) {
  std::map<std::string, int> calls;
  for_each_node(function, [&](const Node& node) {
    if (const auto* call = node.op.as<Call>()) ++calls[call->kernel];
  });
  return calls;
}

}  // namespace lissom::graph
