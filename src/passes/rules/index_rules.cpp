// Integer tensors whose elements follow from their position: masks, position ids and the like.
#include <algorithm>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "passes/rules/closed_form.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

bool varies_along(const Dim& form, const Dim& index) {
  return !index.is_constant() && depends_on(form, index);
}

bool varies(const Dim& form, const Shape& at) {
  return std::ranges::any_of(at, [&](const Dim& index) { return varies_along(form, index); });
}

// Such as iota(n) >= 0, or a slice of a buffer of zeros.
Value same_everywhere(Rewriter& make, const Value& value) {
  if (value.made_by<Map>() == nullptr && value.made_by<Cast>() == nullptr &&
      value.made_by<Slice>() == nullptr) {
    return {};
  }
  if (is_float(value.dtype())) return {};
  const Shape at = indices_over(value.shape(), "axis");
  const std::optional<Dim> form = closed_form(value, at);
  if (!form || varies(*form, at)) return {};
  const Value one = make(Sizes{value.dtype(), Tensor::Sizes(value.rank(), 1), {*form}});
  return make(Broadcast{value.shape()}, {one});
}

// Indices that step evenly through an axis as some of their own axes run in row-major order.
struct EvenSteps {
  Dim start;
  Dim count = 1;
  int64_t step = 1;
  std::vector<int> axes;
};

std::optional<EvenSteps> as_even_steps(const Value& indices) {
  const Shape at = indices_over(indices.shape(), "axis");
  const std::optional<Dim> form = closed_form(indices, at);
  if (!form) return {};
  EvenSteps steps;
  Dim position = 0;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (!varies_along(*form, at[axis])) continue;
    steps.axes.push_back(axis);
    steps.count *= indices.shape()[axis];
    position = position * indices.shape()[axis] + at[axis];
  }
  if (!steps.axes.empty()) {
    const std::optional<Dim> step = stride_of(*form, at[steps.axes.back()]);
    if (!step || !step->is_constant() || step->value() <= 0) return {};
    steps.step = step->value();
  }
  steps.start = *form - position * steps.step;
  if (varies(steps.start, at)) return {};
  return steps;
}

// The slice of `source` that the indices pick, if it is out of range only when they are.
std::optional<Slice> as_slice(const EvenSteps& steps, const Value& indices, const Value& source,
                              int64_t axis) {
  const Dim& size = source.shape()[axis];
  Slice slice{.axis = axis, .start = steps.start, .count = steps.count, .step = steps.step};
  const Dim last = steps.start + (steps.count - 1) * steps.step;
  if (prove_less(steps.start, 0) && prove_less(last, 0))
    slice.start += size;
  else if (!prove_nonnegative(steps.start))
    return {};
  if (prove_nonnegative(slice.start) && prove_less(last + slice.start - steps.start, size)) {
    return slice;
  }
  // The slice's check would fail the run, where a gather of no indices has nothing to fail on.
  Dim repeats = 1;
  for (int i = 0; i < indices.rank(); ++i) {
    if (std::ranges::count(steps.axes, i) == 0) repeats *= indices.shape()[i];
  }
  return prove_less(0, repeats) ? std::optional(slice) : std::nullopt;
}

Value gather_by_slicing(Rewriter& make, const Gather& gather, const Value& value) {
  const std::span<const Value> operands = value.node->operands;
  const Shape& picked = operands[1].shape();
  // The result's shape, with 1 for the axes along which no index varies.
  Shape distinct = value.shape();
  std::fill_n(distinct.begin() + gather.axis, picked.size(), 1);
  std::vector<Slice> slices;
  int next_axis = 0;
  for (const Value& indices : operands.subspan(1)) {
    const std::optional<EvenSteps> steps = as_even_steps(indices);
    if (!steps) return {};
    const auto slice = as_slice(*steps, indices, operands[0], gather.axis + std::ssize(slices));
    if (!slice) return {};
    slices.push_back(*slice);
    for (const int axis : steps->axes) {
      if (axis < next_axis) return {};
      next_axis = axis + 1;
      distinct[gather.axis + axis] = picked[axis];
    }
  }
  Value result = operands[0];
  for (const Slice& slice : slices) result = make(slice, {result});
  return make(Broadcast{value.shape()}, {make(Reshape{distinct}, {result})});
}

}  // namespace

std::vector<Rule> index_rules() {
  return {
      {"the same everywhere", same_everywhere},
      {"gather by slicing", on(gather_by_slicing)},
  };
}

}  // namespace lissom::passes
