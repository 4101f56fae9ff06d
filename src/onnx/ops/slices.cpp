// Operators that cut and pad.
#include <algorithm>
#include <limits>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/axes.h"
#include "onnx/ops/indexing.h"

namespace lissom::onnx {
namespace {

// A list whose length follows from another, so that it need not be known from its own type.
std::optional<Shape> list_of(Context& cx, std::string_view name, int index, int64_t count) {
  if (cx.has_input(index)) return cx.sizes(index, count);
  std::optional<Shape> list = cx.attribute_or_input(name, index);
  if (list && std::ssize(*list) != count) fail("expected {} {}, got {}", count, name, *list);
  return list;
}

Shape first_axes(int64_t count) {
  const Integers axes = axes_between(0, count);
  return {axes.begin(), axes.end()};
}

// Without given sizes the parts are equal, but from opset 18 the last may be smaller.
Shape even_parts(Context& cx, const Dim& size) {
  const int64_t count = cx.output_count();
  if (count == 0 || cx.integer("num_outputs", count) != count) {
    fail("num_outputs is not the number of outputs, {}", count);
  }
  Shape parts(count, cx.opset < 18 ? size / count : ceil_div(size, count));
  if (cx.opset >= 18) parts.back() = size - parts[0] * (count - 1);
  return parts;
}

Results split(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  const Dim& size = x.shape()[axis];
  const bool is_given = cx.has_input(1) ? cx.any_input(1).shape() != Shape{0}
                                        : !cx.get<Integers>("split", Integers()).empty();
  const Shape sizes = is_given ? list_of(cx, "split", 1, cx.output_count()).value_or(Shape())
                               : even_parts(cx, size);
  Dim total = 0;
  for (const Dim& part : sizes) total += part;
  cx.build.require(equal(total, size), "the parts add up to {}, not {}", {total, size});
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& part : sizes) {
    parts.push_back(graph::slice(cx.build, x, axis, start, part));
    start += part;
  }
  return parts;
}

// Whether a bound counts from the end of its axis. Leaving that to run time multiplies the length
// of the size's formula, so deep in a chain of slices the answer for large inputs must hold.
Dim counts_from_end(Context& cx, const Dim& bound, const Dim& size) {
  constexpr size_t kLongText = 200;
  constexpr int64_t kLargeSize = 4096;
  Dim is_negative = less(bound, 0);
  if (is_negative.is_constant() || to_string(size).size() < kLongText) return is_negative;
  const bool usually = evaluate(bound, [](const AtomNode&) { return kLargeSize; }) < 0;
  cx.build.require(usually ? is_negative : 1 - is_negative,
                   "the bound {} has another sign than for large inputs; set fix_shapes for these",
                   {bound});
  return usually ? 1 : 0;
}

// Where a slice starts or ends on an axis, which may be outside it.
Dim slice_bound(Context& cx, const Dim& bound, const Dim& size) {
  // Exporters write a very large number for "all the way", and sizes stay simple if it is so taken.
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  if (bound.is_constant() && (bound.value() >= kFar || bound.value() <= -kFar)) {
    const int64_t reach = std::abs(bound.value());
    if (reach < kSizeRange.max) {
      cx.build.require(less(size, reach + (bound.value() > 0 ? 1 : 0)),
                       "an axis of size {} is too long to slice", {size});
    }
    return bound.value() > 0 ? size : -1;
  }
  if (bound + size == 0) return 0;  // As in x[-n:] on an axis of n.
  return select(counts_from_end(cx, bound, size), bound + size, bound);
}

// An empty slice may start anywhere, so bounds are clamped only where they must be. The count then
// names the axis's size once, and its formula does not double with every slice of a slice.
Value slice_axis(Context& cx, Value x, int64_t axis, const Dim& from, const Dim& to, int64_t step) {
  const Dim size = x.shape()[axis];
  const Dim start = step > 0 ? max(from, 0) : min(max(from, 0), size - 1);
  const Dim end = step > 0 ? min(to, size) : max(to, -1);
  Dim length = step > 0 ? end - start : start - end;
  if (step > 0 && (end - from).is_constant()) length = min(end, end - from);
  return graph::slice(cx.build, x, axis, start, max(ceil_div(length, std::abs(step)), 0), step);
}

// For a slice that is known at compile time, but for the sizes of the inputs.
Value slice_by_formula(Context& cx, Value x, int64_t axis, const Dim& start, const Dim& end,
                       int64_t step) {
  const Dim size = x.shape()[axis];
  const Dim from = slice_bound(cx, start, size);
  return slice_axis(cx, x, axis, from, slice_bound(cx, end, size), step);
}

// For bounds and steps of any sign and magnitude. Kernels see them only once they are clamped.
Value slice_by_data(Context& cx, Value x, int64_t axis, const Dim& from, const Dim& to,
                    const Dim& step) {
  const Dim size = x.shape()[axis];
  const Dim backwards = less(step, 0);
  const auto clamped = [&](const Dim& bound, const Dim& lowest) {
    return min(max(bound + less(bound, 0) * size, lowest), size - backwards);
  };
  const Dim start = clamped(from, 0);
  const Dim length = (clamped(to, -backwards) - start) * (1 - 2 * backwards);
  const Dim count = ceil_div(max(length, 0), max(max(step, -step), 1));
  if (step.is_constant()) return graph::slice(cx.build, x, axis, start, count, step.value());
  const Shape simple = named(cx, {max(start, 0), count});
  const Dim stride = min(max(step, -size), size);
  return cx(graph::Gather{axis}, {x, positions(cx, simple[1], 0, 1) * stride + simple[0]});
}

// Numbers beyond any size all mean the same, and arithmetic on them would overflow.
Shape within_reach(Shape numbers) {
  for (Dim& number : numbers) {
    if (number.is_constant()) number = std::clamp(number.value(), -kSizeRange.max, kSizeRange.max);
  }
  return numbers;
}

Results slice(Context& cx) {
  Value x = cx.input(0);
  const Shape starts = within_reach(cx.attribute_or_input("starts", 1).value_or(Shape()));
  const int64_t count = std::ssize(starts);
  const Shape ends = within_reach(list_of(cx, "ends", 2, count).value_or(Shape()));
  if (std::ssize(ends) != count) fail("the ends are missing");
  const AxisList axes(cx, list_of(cx, "axes", 3, count).value_or(first_axes(count)), x.rank());
  const Shape steps = within_reach(cx.has_input(4) ? cx.sizes(4, count) : Shape(count, 1));
  for (const Dim& step : steps) cx.build.require(1 - equal(step, 0), "a step cannot be 0", {});

  const std::optional<Integers> known = axes.constant();
  for (const int64_t axis : known.value_or(axes_between(0, x.rank()))) {
    const Dim start = axes.pick(axis, starts, 0);
    const Dim end = axes.pick(axis, ends, x.shape()[axis]);
    const Dim step = axes.pick(axis, steps, 1);
    x = known && step.is_constant() && !is_from_data(start) && !is_from_data(end)
            ? slice_by_formula(cx, x, axis, start, end, step.value())
            : slice_by_data(cx, x, axis, start, end, step);
  }
  return x;
}

// Pads one axis with its own elements.
Value pad_by_gathering(Context& cx, Value x, const std::string& mode, int64_t axis,
                       const Dim& before, const Dim& after) {
  const Dim size = x.shape()[axis];
  const Formula place = positions(cx, before + size + after, 0, 1) - before;
  const auto wrapped = [&](const Dim& period) {
    return (place(Fn::Rem, period) + period)(Fn::Rem, period);
  };
  Formula index = place.clamp(0, size - 1);
  if (mode == "wrap") index = wrapped(size);
  if (mode == "reflect") {
    const Dim period = max(2 * size - 2, 1);
    index = wrapped(period);
    index = index(Fn::Min, index.like(period) - index);
  }
  return cx(graph::Gather{axis}, {x, index});
}

Value fill_value(Context& cx, DType dtype) {
  if (cx.has_input(2)) return cx.as_scalar(cx.any_input(2));
  return cx.has("value") ? scalar(cx.build, dtype, cx.real("value", 0)) : zero_of(cx, dtype);
}

Results pad(Context& cx) {
  Value x = cx.input(0);
  const std::string mode = cx.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const AxisList axes(cx, cx.has_input(3) ? cx.sizes(3) : first_axes(x.rank()), x.rank());
  const std::optional<Shape> pads = list_of(cx, "pads", 1, 2 * axes.count());
  if (!pads) fail("the pads are missing");
  const Value fill = fill_value(cx, x.dtype());

  // Negative amounts cut: after a constant has been added, but before x's own elements are.
  graph::Pad grow;
  graph::Pad cut;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim before = axes.pick(axis, *pads, 0);
    const Dim after = axes.pick(axis, std::span(*pads).subspan(axes.count()), 0);
    cut.before.push_back(grow.before.emplace_back(max(before, 0)) - before);
    cut.after.push_back(grow.after.emplace_back(max(after, 0)) - after);
  }
  if (!axes.constant() || (mode != "constant" && std::ranges::any_of(*pads, is_from_data))) {
    for (Shape* amounts : {&grow.before, &grow.after, &cut.before, &cut.after}) {
      *amounts = named(cx, *amounts);
    }
  }
  if (mode == "constant") x = cx(grow, {x, fill});
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim count = x.shape()[axis] - cut.before[axis] - cut.after[axis];
    x = graph::slice(cx.build, x, axis, cut.before[axis], count);
    if (mode != "constant" && grow.before[axis] + grow.after[axis] != 0) {
      x = pad_by_gathering(cx, x, mode, axis, grow.before[axis], grow.after[axis]);
    }
  }
  return x;
}

Results center_crop_pad(Context& cx) {
  Value x = cx.input(0);
  const auto given = cx.get<Integers>("axes", axes_between(0, x.rank()));
  const AxisList axes(cx, Shape(given.begin(), given.end()), x.rank());
  const Shape wanted = cx.sizes(1, axes.count());
  graph::Pad grow;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.shape()[axis];
    const Dim target = axes.pick(axis, wanted, size);
    const Dim kept = min(size, target);
    x = graph::slice(cx.build, x, axis, (size - kept) / 2, kept);
    grow.after.push_back(target - kept - grow.before.emplace_back((target - kept) / 2));
  }
  return cx(grow, {x, zero_of(cx, x.dtype())});
}

}  // namespace

std::vector<Operator> slice_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Pad", pad},
      {"Slice", slice},
      {"Split", split},
  };
}

}  // namespace lissom::onnx
