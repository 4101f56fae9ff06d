#include "graph/ops/elementwise.h"

#include "graph/ops/rules.h"

namespace lissom::graph {

Type Map::infer(TypeContext& cx) const {
  expect_operands(cx, kernel::arity(function));
  const Shape& shape = cx.operand(0).shape;
  const DType last = cx.operand(cx.operand_count() - 1).dtype;
  const bool only_moves = function == kernel::Function::Select ||
                          (function == kernel::Function::Equal && last == DType::String);
  if (is_coded(last) && !only_moves) fail("{} does not take {}", function, last);
  std::vector<DType> computed;
  for (int i = 0; i < cx.operand_count(); ++i) {
    const Type& operand = cx.operand(i);
    const bool is_condition = function == kernel::Function::Select && i == 0;
    if (!is_condition && operand.dtype != last) {
      fail("the element types must be equal, got {} and {}", operand.dtype, last);
    }
    require_equal(cx, shape, operand.shape, "the sizes of the operands");
    computed.push_back(compute_type(operand.dtype));
  }
  const DType result = kernel::result_type(function, computed);
  return {result == compute_type(last) ? last : result, shape};
}

kernel::Expr Map::element(Operands& in, const Shape& at) const {
  std::vector<kernel::Expr> operands(in.count());
  for (int i = 0; i < in.count(); ++i) operands[i] = in.read(i, at);
  return kernel::apply(function, std::move(operands));
}

Type Cast::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const DType from = cx.operand(0).dtype;
  if (is_coded(from) || is_coded(to)) fail("cannot cast {} to {}", from, to);
  return {to, cx.operand(0).shape};
}

kernel::Expr Cast::element(Operands& in, const Shape& at) const {
  return kernel::cast(kernel::cast(in.read(0, at), to), compute_type(to));
}

Type Bitcast::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const DType from = cx.operand(0).dtype;
  if (size_of(from) != size_of(to) || from == DType::String || to == DType::String) {
    fail("the bits of {} cannot be seen as {}", from, to);
  }
  return {to, cx.operand(0).shape};
}

kernel::Expr Bitcast::element(Operands& in, const Shape& at) const {
  const kernel::Expr stored = as_stored(in.read(0, at), storage_type(in.type(0).dtype));
  if (stored.type().dtype == storage_type(to)) return kernel::cast(stored, compute_type(to));
  return kernel::cast(kernel::bitcast(stored, {storage_type(to)}), compute_type(to));
}

}  // namespace lissom::graph
