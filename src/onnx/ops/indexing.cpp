// Operators that pick, cut, join and pad.
#include <algorithm>
#include <limits>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

Results concat(Context& cx) {
  const int64_t axis = normalize_axis(cx.integer("axis"), cx.input(0).rank());
  if (cx.input_count() == 1) return cx.input(0);
  std::vector<Value> parts(cx.input_count());
  for (int i = 0; i < cx.input_count(); ++i) parts[i] = cx.input(i);
  return cx(graph::Concat{axis}, std::move(parts));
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
  Shape sizes = cx.attribute_or_input("split", 1).value_or(Shape());
  if (sizes.empty()) sizes = even_parts(cx, size);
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
  constexpr size_t kLongestFormula = 200;
  constexpr int64_t kLargeSize = 4096;
  Dim is_negative = less(bound, 0);
  if (is_negative.is_constant() || to_string(size).size() < kLongestFormula) return is_negative;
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
    const int64_t reach = bound.value() > 0 ? bound.value() : -(bound.value() + 1);
    if (reach < kSizeRange.max) {
      cx.build.require(less_equal(size, reach), "an axis of size {} is too long to slice", {size});
    }
    return bound.value() > 0 ? size : -1;
  }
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

Results slice(Context& cx) {
  Value x = cx.input(0);
  const Shape starts = cx.attribute_or_input("starts", 1).value_or(Shape());
  const Shape ends = cx.attribute_or_input("ends", 2).value_or(Shape());
  const Integers first_axes = axes_between(0, std::ssize(starts));
  const Integers axes = normalize_axes(
      cx.attribute_or_input("axes", 3).value_or(Shape(first_axes.begin(), first_axes.end())),
      x.rank());
  const Integers steps = cx.has_input(4) ? cx.integers(4) : Integers(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail("the starts, ends, axes and steps must be equally many");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x.shape()[axes[i]];
    const int64_t step = std::clamp(steps[i], -kSizeRange.max, kSizeRange.max);
    if (step == 0) fail("a step cannot be 0");
    const Dim from = slice_bound(cx, starts[i], size);
    x = slice_axis(cx, x, axes[i], from, slice_bound(cx, ends[i], size), step);
  }
  return x;
}

Results gather(Context& cx) {
  const Formula x = cx.input(0);
  return cx(graph::Gather{normalize_axis(cx.integer("axis", 0), x.rank())}, {x, cx.input(1)});
}

// Each element's own index along one axis of a shape.
Value own_index(Context& cx, const Shape& shape, int64_t axis) {
  return broadcast_to(cx.build, positions(cx, shape[axis], axis, static_cast<int>(shape.size())),
                      shape);
}

Results gather_elements(Context& cx) {
  const Formula x = cx.input(0);
  const Formula indices = cx.input(1);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  if (indices.rank() != x.rank()) fail("{} cannot index {}", indices.type(), x.type());
  std::vector<Value> operands = {x};
  for (int i = 0; i < x.rank(); ++i) {
    operands.push_back(i == axis ? Value(indices) : own_index(cx, indices.shape(), i));
  }
  return cx(graph::Gather{0}, std::move(operands));
}

Results gather_nd(Context& cx) {
  const Formula indices = cx.input(1);
  const int64_t batch_axes = cx.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= indices.rank()) {
    fail("{} cannot have {} batch axes", indices.type(), batch_axes);
  }
  const Shape picks(indices.shape().begin(), indices.shape().end() - 1);
  const int64_t depth = constants_in({indices.shape().back()})[0];
  if (depth > cx.input(0).rank()) fail("{} cannot index {}", indices.type(), cx.input(0).type());
  std::vector<Value> operands = {cx.input(0)};
  for (int64_t i = 0; i < batch_axes; ++i) operands.push_back(own_index(cx, picks, i));
  for (int64_t i = 0; i < depth; ++i) {
    operands.push_back(
        reshape(cx.build, graph::slice(cx.build, indices, indices.rank() - 1, i, 1), picks));
  }
  return cx(graph::Gather{0}, std::move(operands));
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

Results pad(Context& cx) {
  Value x = cx.input(0);
  const std::string mode = cx.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Shape pads = cx.attribute_or_input("pads", 1).value_or(Shape());
  const Integers axes =
      cx.has_input(3) ? normalize_axes(cx.sizes(3), x.rank()) : axes_between(0, x.rank());
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), pads);
  const Value fill = cx.has_input(2) ? reshape(cx.build, cx.input(2), {})
                                     : scalar(cx.build, x.dtype(), cx.real("value", 0));

  // Negative amounts cut: after a constant has been added, but before x's own elements are.
  graph::Pad grow{Shape(x.rank(), 0), Shape(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    grow.before[axes[i]] = max(pads[i], 0);
    grow.after[axes[i]] = max(pads[i + axes.size()], 0);
  }
  if (mode == "constant") x = cx(grow, {x, fill});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const Dim start = grow.before[axis] - pads[i];
    const Dim end = x.shape()[axis] - (grow.after[axis] - pads[i + axes.size()]);
    x = graph::slice(cx.build, x, axis, start, end - start);
    if (mode != "constant" && grow.before[axis] + grow.after[axis] != 0) {
      x = pad_by_gathering(cx, x, mode, axis, grow.before[axis], grow.after[axis]);
    }
  }
  return x;
}

Results trilu(Context& cx) {
  const Formula x = cx.input(0);
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  Formula row = positions(cx, x.shape()[x.rank() - 2], 0, 2);
  const Formula column = positions(cx, x.shape().back(), 1, 2);
  if (cx.has_input(1)) row = row + reshape(cx.build, cx.input(1), {});
  return x.where(cx.flag("upper", true) ? row(Fn::LessEqual, column) : column(Fn::LessEqual, row),
                 0);
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"Concat", concat},      {"Gather", gather}, {"GatherElements", gather_elements},
      {"GatherND", gather_nd}, {"Pad", pad},       {"Slice", slice},
      {"Split", split},        {"Trilu", trilu},
  };
}

}  // namespace lissom::onnx
