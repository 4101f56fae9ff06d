#include "graph/ops/views.h"

#include <algorithm>
#include <numeric>

#include "dim/analysis.h"
#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

using Sizes = std::span<const Dim>;

// How many leading axes of each shape hold the same elements: as few as can be proved to.
std::pair<size_t, size_t> first_run(Sizes a, Sizes b) {
  for (size_t i = 1; i <= a.size(); ++i) {
    const Dim head = product(a.first(i));
    const Dim tail = product(a.subspan(i));
    for (size_t j = 1; j <= b.size(); ++j) {
      if (head == product(b.first(j)) || tail == product(b.subspan(j))) return {i, j};
    }
  }
  return {a.size(), b.size()};
}

// The `items` at the axes of `shape` whose size is not 1.
Shape without_unit_axes(const Shape& items, const Shape& shape) {
  Shape kept;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) kept.push_back(items[i]);
  }
  return kept;
}

}  // namespace

Type Reshape::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  require_nonnegative(cx, shape);
  require_equal(cx, cx.operand(0).count(), product(shape), "the numbers of elements");
  return {cx.operand(0).dtype, shape};
}

// Divisions stay inside each run of axes that are split or merged, so the other indices pass as
// they are.
Shape Reshape::source(const Type& in, const Type& out, const Shape& at) const {
  Shape place(in.rank(), 0);
  if (in.count() == 0 || out.count() == 0) return place;
  const Shape from = without_unit_axes(in.shape, in.shape);
  const Shape to = without_unit_axes(out.shape, out.shape);
  const Shape indices = without_unit_axes(at, out.shape);
  size_t axis = 0;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    const auto [taken, given] = first_run(Sizes(from).subspan(i), Sizes(to).subspan(j));
    const Dim position = linearize(Sizes(indices).subspan(j, given), Sizes(to).subspan(j, given));
    for (const Dim& index : delinearize(position, Sizes(from).subspan(i, taken))) {
      while (in.shape[axis] == 1) ++axis;
      place[axis++] = index;
    }
    i += taken;
    j += given;
  }
  return place;
}

Type Transpose::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(perm, axes)) fail("{} is no order of the axes of {}", perm, x);
  Shape shape;
  for (const int64_t axis : perm) shape.push_back(x.shape[axis]);
  return {x.dtype, std::move(shape)};
}

Shape Transpose::source(const Type& /*in*/, const Type& /*out*/, const Shape& at) const {
  Shape place(at.size());
  for (size_t i = 0; i < at.size(); ++i) place[perm[i]] = at[i];
  return place;
}

Type Broadcast::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  expect_rank(x, shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (x.shape[i] == shape[i]) continue;
    require_nonnegative(cx, {shape[i]});
    cx.require(either(equal(x.shape[i], 1), equal(x.shape[i], shape[i])),
               "the size {} does not broadcast to {}", {x.shape[i], shape[i]});
  }
  return {x.dtype, shape};
}

Shape Broadcast::source(const Type& in, const Type& /*out*/, const Shape& at) const {
  Shape place = at;
  for (size_t i = 0; i < at.size(); ++i) {
    if (in.shape[i] != shape[i]) place[i] *= 1 - equal(in.shape[i], 1);
  }
  return place;
}

Type Slice::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  expect_axis(x, axis);
  if (step == 0) fail("the step cannot be 0");
  require_nonnegative(cx, {count});
  const Dim last = start + (count - 1) * step;
  const Dim inside = less_equal(0, step > 0 ? start : last) *  //
                     less(step > 0 ? last : start, x.shape[axis]);
  cx.require(either(inside, equal(count, 0)), "elements {} to {} lie outside an axis of size {}",
             {start, last, x.shape[axis]});
  Shape shape = x.shape;
  shape[axis] = count;
  return {x.dtype, std::move(shape)};
}

Shape Slice::source(const Type& /*in*/, const Type& /*out*/, const Shape& at) const {
  Shape place = at;
  place[axis] = start + at[axis] * step;
  return place;
}

Type MatchCast::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  require_equal(cx, cx.operand(0).shape, shape, "the sizes");
  return {cx.operand(0).dtype, shape};
}

Shape MatchCast::source(const Type& /*in*/, const Type& /*out*/, const Shape& at) const {
  return at;
}

}  // namespace lissom::graph
