#include "graph/ops/host.h"

#include <algorithm>

#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

// Whether some value may be of both types.
bool overlap(const Type& a, const Type& b) {
  if (a.form.is_any || b.form.is_any) return true;
  if (a.dtype != b.dtype || a.form.is_sequence != b.form.is_sequence) return false;
  if (!a.form.has_rank || !b.form.has_rank || a.form.is_sequence) return true;
  return std::ranges::equal(a.shape, b.shape, [](const Dim& x, const Dim& y) {
    return x == kUnknownSize || y == kUnknownSize || equal(x, y) != 0;
  });
}

void expect_sizes(const Type& type) {
  for (const Dim& size : type.shape) {
    if (size.range().max < kUnknownSize) fail("{} has a negative size", type);
  }
}

}  // namespace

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
  expect_sizes(type);
  if (!overlap(x, type)) fail("a value of type {} is never one of {}", x, type);
  for (const Dim& symbol : symbols.all) {
    if (!type.form.is_tensor()) fail("only a tensor can give {} a value, not {}", symbol, type);
    if (std::ranges::count(type.shape, symbol) == 0) fail("{} is no size of {}", symbol, type);
  }
  return {type.dtype, type.shape, {}, type.form, type.form.is_tensor() ? x.device : Placement()};
}

bool Narrow::may_fail(const Type& operand) const {
  Type loose = type;
  for (const Dim& symbol : symbols.all) {
    if (symbol.range().min > 0 || symbol.range().max < kSizeRange.max) return true;
    *std::ranges::find(loose.shape, symbol) = kUnknownSize;
  }
  return !covers(loose, operand);
}

Type ToDevice::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  if (!x.form.is_tensor()) fail("only a tensor lies on a device, not {}", x);
  return {x.dtype, x.shape, {}, x.form, device};
}

std::vector<Type> External::infer(TypeContext& /*cx*/) const {
  for (const Type& result : results) expect_sizes(result);
  return results;
}

}  // namespace lissom::graph
