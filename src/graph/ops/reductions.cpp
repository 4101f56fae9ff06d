#include "graph/ops/reductions.h"

#include <algorithm>

#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

using kernel::Reducer;

const Type& reduced_operand(const TypeContext& cx, Reducer reducer) {
  expect_operands(cx, 1);
  if (reducer > Reducer::Max) fail("{} does not reduce one operand", reducer);
  expect_arithmetic(cx.operand(0).dtype);
  return cx.operand(0);
}

}  // namespace

Type Reduce::infer(TypeContext& cx) const {
  const Type& x = reduced_operand(cx, reducer);
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end()) {
    fail("the axes must be distinct and in order, got {}", axes);
  }
  Shape shape = x.shape;
  for (const int64_t axis : axes) {
    expect_axis(x, axis);
    shape[axis] = 1;
  }
  return {x.dtype, std::move(shape)};
}

kernel::Expr Reduce::element(Operands& in, const Shape& at) const {
  if (axes.empty()) return in.read(0, at);
  Shape place = at;
  Shape over;
  for (const int64_t axis : axes) {
    place[axis] = over.emplace_back(in.new_index(in.type(0).shape[axis]));
  }
  return kernel::reduce(reducer, std::move(over), {in.read(0, place)});
}

Shape Window::infer(TypeContext& cx, const Type& x, const Shape& size) const {
  const size_t axes = size.size();
  expect_rank(x, axes + 2);
  if (axes == 0) fail("a window needs at least one axis");
  if (strides.size() != axes || dilations.size() != axes || before.size() != axes ||
      after.size() != axes) {
    fail("the strides, dilations and padding must each have {} values", axes);
  }
  require_nonnegative(cx, before);
  require_nonnegative(cx, after);
  Shape shape = x.shape;
  for (size_t i = 0; i < axes; ++i) {
    if (strides[i] < 1 || dilations[i] < 1) fail("strides and dilations must be positive");
    cx.require(less(0, size[i]), "a window cannot be empty", {});
    const Dim padded = x.shape[i + 2] + before[i] + after[i];
    const Dim span = (size[i] - 1) * dilations[i] + 1;
    shape[i + 2] = (padded - span) / strides[i] + 1;
    cx.require(less_equal(0, shape[i + 2]), "a window of size {} does not fit an axis of size {}",
               {span, padded});
  }
  return shape;
}

Window::Tap Window::tap(const Shape& x, const Shape& at, const Shape& offsets) const {
  Tap tap{at, 1};
  for (size_t i = 0; i < offsets.size(); ++i) {
    Dim& place = tap.place[i + 2];
    place = place * strides[i] + offsets[i] * dilations[i] - before[i];
    if (before[i] != 0) tap.inside *= less_equal(0, place);
    if (after[i] != 0) tap.inside *= less(place, x[i + 2]);
  }
  return tap;
}

Type Pool::infer(TypeContext& cx) const {
  const Type& x = reduced_operand(cx, reducer);
  return {x.dtype, window.infer(cx, x, Shape(size.begin(), size.end()))};
}

kernel::Expr Pool::element(Operands& in, const Shape& at) const {
  Shape over;
  for (const int64_t extent : size) over.push_back(in.new_index(extent));
  const auto [place, inside] = window.tap(in.type(0).shape, at, over);
  const kernel::Expr x = in.read(0, place);
  return kernel::reduce(reducer, std::move(over),
                        {kernel::choose(inside, x, kernel::identity(reducer, x.type()))});
}

}  // namespace lissom::graph
