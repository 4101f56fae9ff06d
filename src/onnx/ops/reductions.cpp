// Reductions over axes, and the softmaxes.
#include <algorithm>
#include <limits>

#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;

// These keep the axes, with size 1.
using Reduction = Formula (*)(Context& cx, Formula x, const Integers& axes);

template <Reducer reducer>
Formula plain(Context& cx, Formula x, const Integers& axes) {
  return cx(reduce(cx.build, reducer, x, axes));
}
constexpr Reduction sum = plain<Reducer::Sum>;

Formula average(Context& cx, Formula x, const Integers& axes) {
  return cx(mean(cx.build, x, axes));
}
Formula l1(Context& cx, Formula x, const Integers& axes) { return sum(cx, x(Fn::Abs), axes); }
Formula sum_square(Context& cx, Formula x, const Integers& axes) { return sum(cx, x * x, axes); }

// Integers go through doubles for the functions that only floats have.
Formula as_float(Formula x) { return is_float(x.dtype()) ? x : x.to(DType::F64); }

Formula l2(Context& cx, Formula x, const Integers& axes) {
  return sum_square(cx, as_float(x), axes)(Fn::Sqrt);
}
Formula log_sum(Context& cx, Formula x, const Integers& axes) {
  return sum(cx, as_float(x), axes)(Fn::Log);
}
Formula log_sum_exp(Context& cx, Formula x, const Integers& axes) {
  x = as_float(x);
  Formula top = plain<Reducer::Max>(cx, x, axes);
  top = top.where(top(Fn::Abs) < std::numeric_limits<double>::infinity(), 0);
  return log_sum(cx, (x - top)(Fn::Exp), axes) + top;
}

Value apply_keepdims(Context& cx, Value reduced, const Integers& axes) {
  if (cx.flag("keepdims", true)) return reduced;
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(reduced.shape()[axis]);
  }
  return reshape(cx.build, reduced, std::move(shape));
}

template <Reduction reduction>
Results over_axes(Context& cx) {
  const Formula x = cx.input(0);
  Integers axes = normalize_axes(cx.attribute_or_input("axes", 1).value_or(Shape()), x.rank());
  if (!cx.flag("noop_with_empty_axes") && axes.empty()) axes = axes_between(0, x.rank());
  const Formula reduced = x.dtype() == DType::Bool ? reduction(cx, x.to(DType::U8), axes)
                                                   : reduction(cx, x.widened(), axes);
  return apply_keepdims(cx, reduced.to(x.dtype()), axes);
}

template <Reduction reduction>
Results over_pixels(Context& cx) {
  const Formula x = cx.input(0);
  return reduction(cx, x, axes_between(2, x.rank()));
}

template <Reducer reducer>
Results place_of_extreme(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  const Dim& size = x.shape()[axis];
  cx.build.require(less(0, size), "an empty axis has no extreme", {});
  Formula is_extreme = x(Fn::Equal, plain<reducer>(cx, x, {axis}));
  if (is_float(x.dtype())) is_extreme = is_extreme(Fn::Or, x(Fn::IsNan));
  const Formula index = positions(cx, size, axis, x.rank());
  const Formula place = cx.flag("select_last_index")
                            ? plain<Reducer::Max>(cx, index.where(is_extreme, 0), {axis})
                            : plain<Reducer::Min>(cx, index.where(is_extreme, size - 1), {axis});
  return apply_keepdims(cx, place, {axis});
}

// Before opset 13, the axis and all that follow it count as one.
Integers softmax_axes(Context& cx, int rank) {
  const int64_t axis = normalize_axis(cx.integer("axis", cx.opset < 13 ? 1 : -1), rank);
  return axes_between(axis, cx.opset < 13 ? rank : axis + 1);
}

Results softmax(Context& cx) {
  const Formula x = cx.input(0);
  return graph::softmax(cx.build, x, softmax_axes(cx, x.rank()));
}

Results log_softmax(Context& cx) {
  const Formula x = cx.input(0).widened();
  const Integers axes = softmax_axes(cx, x.rank());
  const Formula shifted = x - plain<Reducer::Max>(cx, x, axes);
  return (shifted - log_sum(cx, shifted(Fn::Exp), axes)).to(cx.input(0).dtype());
}

Results lp_normalization(Context& cx) {
  const Formula x = cx.input(0).widened();
  const int64_t p = cx.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, got {}", p);
  const Formula norm =
      (p == 1 ? l1 : l2)(cx, x, {normalize_axis(cx.integer("axis", -1), x.rank())});
  return x.like(0).where(norm(Fn::Equal, 0), x / norm).to(cx.input(0).dtype());
}

}  // namespace

std::vector<Operator> reduction_operators() {
  return {
      {"ArgMax", place_of_extreme<Reducer::Max>},
      {"ArgMin", place_of_extreme<Reducer::Min>},
      {"GlobalAveragePool", over_pixels<average>},
      {"GlobalMaxPool", over_pixels<plain<Reducer::Max>>},
      {"LogSoftmax", log_softmax},
      {"LpNormalization", lp_normalization},
      {"ReduceL1", over_axes<l1>},
      {"ReduceL2", over_axes<l2>},
      {"ReduceLogSum", over_axes<log_sum>},
      {"ReduceLogSumExp", over_axes<log_sum_exp>},
      {"ReduceMax", over_axes<plain<Reducer::Max>>},
      {"ReduceMean", over_axes<average>},
      {"ReduceMin", over_axes<plain<Reducer::Min>>},
      {"ReduceProd", over_axes<plain<Reducer::Product>>},
      {"ReduceSum", over_axes<sum>},
      {"ReduceSumSquare", over_axes<sum_square>},
      {"Softmax", softmax},
  };
}

}  // namespace lissom::onnx
