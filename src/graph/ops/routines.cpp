#include "graph/ops/routines.h"

#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

using kernel::Reducer;

void expect_numbers(const Type& type) {
  if (type.dtype == DType::Bool || compute_type(type.dtype) != type.dtype) {
    fail("expected integers, f32 or f64, got {}", type);
  }
}

void expect_plain(Reducer reducer) {
  if (reducer > Reducer::Max) fail("{} does not combine two values", reducer);
}

}  // namespace

Type Scan::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  expect_numbers(x);
  expect_axis(x, axis);
  expect_plain(reducer);
  if (of_logarithms && (reducer != Reducer::Sum || !is_float(x.dtype))) {
    fail("only a sum of floats can be taken over logarithms");
  }
  return {x.dtype, x.shape};
}

Type Sort::infer(TypeContext& cx) const {
  expect_operands(cx, 1);
  const Type& x = cx.operand(0);
  expect_numbers(x);
  expect_axis(x, axis);
  cx.require(less_equal(0, count) * less_equal(count, x.shape[axis]),
             "cannot take {} of {} elements", {count, x.shape[axis]});
  Shape shape = x.shape;
  shape[axis] = count;
  return {DType::I64, std::move(shape)};
}

Type Scatter::infer(TypeContext& cx) const {
  expect_operands(cx, 3);
  const Type& x = cx.operand(0);
  const Type& places = cx.operand(1);
  const Type& updates = cx.operand(2);
  expect_axis(x, axes - 1);
  if (places.dtype != DType::I32 && places.dtype != DType::I64) {
    fail("places must be i32 or i64, got {}", places);
  }
  if (updates.dtype != x.dtype) fail("cannot update {} with {}", x, updates);
  if (reduces) expect_numbers(x);
  expect_plain(reducer);
  Shape shape = places.shape;
  shape.insert(shape.end(), x.shape.begin() + axes, x.shape.end());
  require_equal(cx, shape, updates.shape, "the sizes of the updates and of what they update");
  return {x.dtype, x.shape};
}

bool is_routine(const Op& op) {
  return op.as<Scan>() != nullptr || op.as<Sort>() != nullptr || op.as<Scatter>() != nullptr;
}

}  // namespace lissom::graph
