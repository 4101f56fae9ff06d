#include "graph/ops/host.h"

#include <algorithm>

#include "graph/ops/rules.h"

namespace lissom::graph {

std::vector<Type> Bind::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  if (symbols.all.size() != values.size()) fail("cannot bind {} to {}", symbols.all, values);
  return {};
}

std::vector<Type> Read::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  if (!x.is_plain() || (!is_integer(x.dtype) && x.dtype != DType::Bool)) {
    fail("only integers and bools can be read as sizes, not {}", x);
  }
  require_equal(cx, x.count(), std::ssize(symbols.all), "the numbers of elements");
  return {};
}

Type Narrow::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  if (!x.form.is_tensor()) fail("expected a tensor, got {}", x);
  if (x.form.has_rank) expect_rank(x, shape.size());
  for (const Dim& symbol : symbols.all) {
    if (std::ranges::count(shape, symbol) == 0) fail("{} is none of the sizes {}", symbol, shape);
  }
  Type result{x.dtype, shape};
  if (!result.is_plain()) fail("{} has an unknown size", result);
  return result;
}

std::vector<Type> External::infer(TypeContext& /*cx*/) const { return results; }

}  // namespace lissom::graph
