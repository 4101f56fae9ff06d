#include "graph/ops/assemble.h"

#include "graph/ops/rules.h"

namespace lissom::graph {

using kernel::Expr;

Type Concat::infer(TypeContext& cx) const {
  Type result{common_dtype(cx), cx.operand(0).shape};
  expect_axis(result, axis);
  for (int i = 1; i < cx.operand_count(); ++i) {
    Shape shape = cx.operand(i).shape;
    expect_rank(cx.operand(i), result.shape.size());
    shape[axis] = result.shape[axis] += shape[axis];
    require_equal(cx, result.shape, shape, "the sizes of the axes that are not joined");
  }
  return result;
}

Expr Concat::element(Operands& in, const Shape& at) const {
  Expr value;
  Dim end = in.result().shape[axis];
  for (int i = in.count() - 1; i >= 0; --i) {
    const Dim& size = in.type(i).shape[axis];
    if (size == 0) continue;
    Shape place = at;
    place[axis] = at[axis] - (end - size);
    const Expr part = in.read(i, place);
    value = value ? kernel::choose(less(at[axis], end), part, value) : part;
    end = end - size;
  }
  return value ? value : in.read(0, at);
}

Type Pad::infer(TypeContext& cx) const {
  expect_operands(cx, 2);
  Type result{common_dtype(cx), cx.operand(0).shape};
  expect_rank(result, before.size());
  expect_rank(result, after.size());
  expect_rank(cx.operand(1), 0);
  require_nonnegative(cx, before);
  require_nonnegative(cx, after);
  for (int i = 0; i < result.rank(); ++i) result.shape[i] += before[i] + after[i];
  return result;
}

Expr Pad::element(Operands& in, const Shape& at) const {
  Shape place;
  Dim inside = 1;
  for (size_t i = 0; i < at.size(); ++i) {
    place.push_back(at[i] - before[i]);
    if (before[i] != 0) inside *= less_equal(0, place[i]);
    if (after[i] != 0) inside *= less(place[i], in.type(0).shape[i]);
  }
  const Expr value = in.read(0, place);
  return kernel::choose(inside, value, in.read(1, {}));
}

Type Gather::infer(TypeContext& cx) const {
  const int indexed = cx.operand_count() - 1;
  if (indexed < 1) fail("expected a tensor and at least one index");
  const Type& x = cx.operand(0);
  expect_axis(x, axis);
  expect_axis(x, axis + indexed - 1);
  const Shape& picks = cx.operand(1).shape;
  for (int i = 0; i < indexed; ++i) {
    const Type& index = cx.operand(i + 1);
    if (!is_integer(index.dtype)) fail("indices must be integers, got {}", index);
    require_equal(cx, picks, index.shape, "the shapes of the indices");
    // A bad index is clamped, which needs an element to clamp it to.
    cx.require(either(less(0, x.shape[axis + i]), equal(index.count(), 0)),
               "cannot pick {} elements from an empty axis", {index.count()});
  }
  Shape shape(x.shape.begin(), x.shape.begin() + axis);
  shape.insert(shape.end(), picks.begin(), picks.end());
  shape.insert(shape.end(), x.shape.begin() + axis + indexed, x.shape.end());
  return {x.dtype, std::move(shape)};
}

Expr Gather::element(Operands& in, const Shape& at) const {
  const Shape& sizes = in.type(0).shape;
  const int indexed = in.count() - 1;
  const Shape pick(at.begin() + axis, at.begin() + axis + in.type(1).rank());
  Shape place(at.begin(), at.begin() + axis);
  for (int i = 0; i < indexed; ++i) place.push_back(in.new_index(sizes[axis + i]));
  place.insert(place.end(), at.begin() + axis + in.type(1).rank(), at.end());

  Expr value = in.read(0, place);
  for (int i = indexed - 1; i >= 0; --i) {
    const Expr index = kernel::cast(in.read(i + 1, pick), DType::I64);
    const Expr negative =
        kernel::apply(kernel::Function::Less, {index, kernel::integer(index.type(), 0)});
    const Expr wrapped = select(negative, index + kernel::size(sizes[axis + i]), index);
    value = kernel::lookup(place[axis + i], wrapped, value);
  }
  return value;
}

}  // namespace lissom::graph
