#include "onnx/ops/layer_parts.h"

#include "graph/ops/assemble.h"
#include "graph/ops/views.h"

namespace lissom::onnx {

Formula input_of_rank(Context& cx, int index, int rank) {
  const Formula x = cx.input(index);
  if (x.rank() != rank) {
    fail("\"{}\" must have rank {}, got {}", cx.node().inputs[index], rank, x.type());
  }
  return x;
}

Formula input_of_shape(Context& cx, int index, const Shape& shape) {
  const Formula x = input_of_rank(cx, index, static_cast<int>(shape.size()));
  if (x.shape() == shape) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    cx.build.require(equal(x.shape()[axis], shape[axis]),
                     "axis {} of input {} must have size {}, got {}",
                     {axis, index, shape[axis], x.shape()[axis]});
  }
  return cx(graph::MatchCast{shape}, {x});
}

int64_t positive(Context& cx, std::string_view attribute, std::optional<int64_t> otherwise) {
  const int64_t value = cx.integer(attribute, otherwise);
  if (value < 1) fail("{} must be positive, got {}", attribute, value);
  return value;
}

Formula filled(Context& cx, DType dtype, const Shape& shape, double value) {
  return cx(broadcast_to(cx.build, scalar(cx.build, dtype, value), shape));
}

Formula item(Context& cx, Value x, int64_t axis, const Dim& index) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return cx(reshape(cx.build, graph::slice(cx.build, x, axis, index, 1), std::move(shape)));
}

Formula columns(Context& cx, Value x, int64_t index, const Dim& width) {
  return cx(graph::slice(cx.build, x, x.rank() - 1, index * width, width));
}

Formula unsqueezed(Context& cx, Value x, int64_t axis, int64_t count) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, count, 1);
  return cx(reshape(cx.build, x, std::move(shape)));
}

Formula fold_axis(Context& cx, kernel::Reducer reducer, Value x, int64_t axis) {
  return item(cx, reduce(cx.build, reducer, x, {axis}), axis, 0);
}

Formula repeated(Context& cx, Value x, int64_t axis, const Dim& times) {
  if (times == 1) return cx(x);
  const Value column = unsqueezed(cx, x, axis + 1);
  Shape split = column.shape();
  split[axis + 1] = times;
  Shape joined = x.shape();
  joined[axis] *= times;
  return cx(reshape(cx.build, broadcast_to(cx.build, column, split), std::move(joined)));
}

Formula transposed(Context& cx, Value x) {
  return cx(move_axis(cx.build, x, x.rank() - 1, x.rank() - 2));
}

Formula extended(Context& cx, Value x, int64_t axis, const Dim& size, double fill) {
  const Dim own = x.shape()[axis];
  if (own == size) return cx(x);
  cx.build.require(less_equal(own, size), "expected a size of at most {}, got {}", {size, own});
  graph::Pad pad{Shape(x.rank(), 0), Shape(x.rank(), 0)};
  pad.after[axis] = size - own;
  return cx(pad, {x, scalar(cx.build, x.dtype(), fill)});
}

// A gather checks its indices on the device, so the host need not wait for them.
Formula at_most(Context& cx, Formula counts, const Dim& most) {
  if (!is_integer(counts.dtype())) fail("expected integers, got {}", counts.type());
  counts = counts.to(DType::I64);
  return cx(graph::Gather{0}, {positions(cx, most + 1, 0, 1), counts.where(counts > -1, most + 1)});
}

Formula split_heads(Context& cx, Value x, const Dim& heads) {
  if (x.rank() != 3) fail("expected rank 3, got {}", x.type());
  const Shape& shape = x.shape();
  const Dim depth = shape[2] / max(heads, 1);
  cx.build.require(equal(heads * depth, shape[2]), "a width of {} does not divide into {} heads",
                   {shape[2], heads});
  return cx(move_axis(cx.build, reshape(cx.build, x, {shape[0], shape[1], heads, depth}), 2, 1));
}

Formula merge_heads(Context& cx, Value x) {
  const Shape& shape = x.shape();
  return cx(
      reshape(cx.build, move_axis(cx.build, x, 1, 2), {shape[0], shape[2], shape[1] * shape[3]}));
}

Formula group_heads(Context& cx, Value x, const Dim& groups) {
  Shape shape = x.shape();
  const Dim each = shape[1] / max(groups, 1);
  cx.build.require(equal(groups * each, shape[1]), "{} heads cannot share {} evenly",
                   {shape[1], groups});
  shape[1] = each;
  shape.insert(shape.begin() + 1, groups);
  return cx(reshape(cx.build, x, std::move(shape)));
}

Formula at_step(Context& cx, Value x, int64_t axis, const Dim& step) {
  // The body of a loop that never runs is still built, for the sake of its types.
  return item(cx, x.shape()[axis] == 0 ? extended(cx, x, axis, 1) : x, axis, step);
}

std::vector<Value> recur(Context& cx, const Dim& steps, const std::vector<Value>& initial,
                         const graph::LoopBody& body) {
  if (steps != 1) return loop(cx.build, steps, initial, body);
  graph::Iteration only = body(0, initial);
  for (const Value value : only.collected) only.carried.push_back(unsqueezed(cx, value, 0));
  return only.carried;
}

}  // namespace lissom::onnx
