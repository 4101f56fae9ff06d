// Reductions over axes, and the softmaxes.
#include <limits>

#include "onnx/operators.h"
#include "onnx/ops/axes.h"
#include "onnx/ops/layers.h"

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

Value apply_keepdims(Context& cx, Value reduced, const AxisList& axes) {
  if (cx.flag("keepdims", true)) return reduced;
  return reshape(cx.build, reduced, axes.without(cx, reduced.shape()));
}

// Each axis becomes one that stays and one that is reduced, and one of the two has size 1.
Formula over_chosen_axes(Context& cx, Reduction reduction, Formula x, const AxisList& axes) {
  Shape pairs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    pairs.push_back(size_or_one(1 - axes.has(axis), x.shape()[axis]));
    pairs.push_back(size_or_one(axes.has(axis), x.shape()[axis]));
  }
  pairs = named(cx, std::move(pairs));
  Shape kept;
  Integers reduced;
  for (int64_t i = 0; i < std::ssize(pairs); i += 2) {
    kept.push_back(pairs[i]);
    reduced.push_back(i + 1);
  }
  return cx(reshape(cx.build, reduction(cx, cx(reshape(cx.build, x, pairs)), reduced), kept));
}

Results reduce_over_axes(Context& cx, Reduction reduction) {
  const Formula x = cx.input(0);
  Shape given = cx.attribute_or_input("axes", 1).value_or(Shape());
  if (!cx.flag("noop_with_empty_axes") && given.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) given.emplace_back(axis);
  }
  const AxisList axes(cx, given, x.rank());
  const Formula numbers = x.dtype() == DType::Bool ? x.to(DType::U8) : x.widened();
  const std::optional<Integers> known = axes.constant();
  const Formula reduced =
      known ? reduction(cx, numbers, *known) : over_chosen_axes(cx, reduction, numbers, axes);
  return apply_keepdims(cx, reduced.to(x.dtype()), axes);
}

template <Reduction reduction>
Results over_axes(Context& cx) {
  return reduce_over_axes(cx, reduction);
}

template <Reduction reduction>
Results over_pixels(Context& cx) {
  const Formula x = cx.input(0);
  return reduction(cx, x, axes_between(2, x.rank()));
}

// The first or last index of the extreme, which is a NaN if there is one.
Formula find_extreme(Context& cx, Reducer reducer, Formula x, int64_t axis, bool wants_last) {
  const Dim& size = x.shape()[axis];
  Formula is_extreme = x(Fn::Equal, reduce(cx.build, reducer, x, {axis}));
  if (is_float(x.dtype())) is_extreme = is_extreme(Fn::Or, x(Fn::IsNan));
  const Formula index = positions(cx, size, axis, x.rank());
  return wants_last ? plain<Reducer::Max>(cx, index.where(is_extreme, 0), {axis})
                    : plain<Reducer::Min>(cx, index.where(is_extreme, size - 1), {axis});
}

template <Reducer reducer>
Results place_of_extreme(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  cx.build.require(less(0, x.shape()[axis]), "an empty axis has no extreme", {});
  const Formula place = find_extreme(cx, reducer, x, axis, cx.flag("select_last_index"));
  return apply_keepdims(cx, place, AxisList(cx, {axis}, x.rank()));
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
  return log_softmax_over(cx, x, softmax_axes(cx, x.rank())).to(cx.input(0).dtype());
}

Results hardmax(Context& cx) {
  const Formula x = cx.input(0);
  const Integers axes = softmax_axes(cx, x.rank());
  const int64_t axis = axes[0];
  Shape merged = x.shape();
  merged[axis] = product(std::span(merged).subspan(axis, axes.size()));
  merged.erase(merged.begin() + axis + 1, merged.begin() + axes.back() + 1);
  const Formula rows = cx(reshape(cx.build, x, merged));
  const Formula is_first = positions(cx, merged[axis], axis, rows.rank())(
      Fn::Equal, find_extreme(cx, Reducer::Max, rows, axis, false));
  return reshape(cx.build, is_first.to(x.dtype()), x.shape());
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
      {"Hardmax", hardmax},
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
