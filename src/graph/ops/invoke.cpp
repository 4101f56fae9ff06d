#include "graph/ops/invoke.h"

#include "graph/ops/regions.h"
#include "graph/ops/rules.h"
#include "graph/ops/sources.h"

namespace lissom::graph {
namespace {

void require_argument(TypeContext& cx, const Type& declared, const Type& given,
                      const Bindings& sizes) {
  Type loose = declared;
  if (given.is_plain()) loose.shape.assign(declared.shape.size(), kUnknownSize);
  if (!covers(loose, given) || declared.device != given.device ||
      (declared.is_plain() && !given.is_plain())) {
    fail("expected {}, got {}", declared, given);
  }
  for (int i = 0; given.is_plain() && i < declared.rank(); ++i) {
    const Dim& size = declared.shape[i];
    if (size == kUnknownSize) continue;
    if (size.is_symbol() && size.range() != kSizeRange) {
      const auto [least, most] = size.range();
      cx.require(less_equal(least, given.shape[i]) * less_equal(given.shape[i], most),
                 "the size {} does not lie between {} and {}", {given.shape[i], least, most});
    }
    require_equal(cx, given.shape[i], substitute(size, sizes), "the sizes");
  }
}

}  // namespace

Bindings bind_inputs(const Function& function, std::span<const Type> arguments) {
  Bindings sizes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& shape = function.inputs[i].shape();
    if (!arguments[i].is_plain() || arguments[i].shape.size() != shape.size()) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_symbol()) sizes.try_emplace(shape[axis], arguments[i].shape[axis]);
    }
  }
  return sizes;
}

std::vector<Type> Invoke::infer(TypeContext& cx) const {
  if (callee == nullptr) fail("there is no graph named {}", graph);
  expect_operands(cx, static_cast<int>(callee->inputs.size()));
  const std::vector<Type> arguments = cx.operands();
  const Bindings sizes = bind_inputs(*callee, arguments);
  for (int i = 0; i < cx.operand_count(); ++i) {
    const Value input = callee->inputs[i];
    with_context(str("input {} of {}", input.made_by<Input>()->label, graph),
                 [&] { require_argument(cx, input.type(), arguments[i], sizes); });
  }
  std::vector<Type> results = outer_types(*callee);
  for (Type& result : results) result.shape = substitute(result.shape, sizes);
  return results;
}

}  // namespace lissom::graph
