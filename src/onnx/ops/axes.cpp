#include "onnx/ops/axes.h"

#include <algorithm>

#include "dim/analysis.h"
#include "graph/ops/host.h"

namespace lissom::onnx {

bool is_from_data(const Dim& number) {
  return std::ranges::any_of(symbols_in(number),
                             [](const Dim& symbol) { return symbol.range().min < 0; });
}

Shape named(Context& cx, Shape sizes) {
  graph::Bind bind;
  for (Dim& size : sizes) {
    if (size.is_constant() || size.is_symbol()) continue;
    bind.values.push_back(size);
    size = cx.build.new_symbol({0, std::min(size.range().max, kSizeRange.max)});
    bind.symbols.all.push_back(size);
  }
  if (!bind.values.empty()) cx.build.add(std::move(bind));
  return sizes;
}

Dim size_or_one(const Dim& condition, const Dim& size) {
  if (condition.is_constant() || size == 1) return select(condition, size, 1);
  return max(condition * size, less(condition, 1));
}

Shape sizes_around(Context& cx, const Shape& sizes, const Dim& axis) {
  Shape around = {1, 1, 1};
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    around[0] *= size_or_one(less(i, axis), sizes[i]);
    around[1] *= size_or_one(equal(i, axis), sizes[i]);
    around[2] *= size_or_one(less(axis, i), sizes[i]);
  }
  return axis.is_constant() ? around : named(cx, std::move(around));
}

Shape sizes_where(const Shape& conditions, const Shape& sizes, int64_t count) {
  Shape kept(count, 0);
  Dim place = 0;
  for (size_t i = 0; i < sizes.size(); place += conditions[i++]) {
    for (int64_t j = 0; j < count; ++j) kept[j] += conditions[i] * equal(place, j) * sizes[i];
  }
  return kept;
}

Dim checked_axis(Context& cx, const Dim& given, int64_t rank) {
  cx.build.require(less_equal(-rank, given) * less(given, rank), "there is no axis {} among {}",
                   {given, rank});
  return given % rank;
}

AxisList::AxisList(Context& cx, const Shape& given, int64_t rank) {
  if (all_constant(given)) {
    for (const int64_t axis : normalize_axes(given, rank)) axes_.emplace_back(axis);
    mark_axes(cx, rank);
    return;
  }
  if (std::ssize(given) > rank) fail("there are no {} distinct axes among {}", given.size(), rank);
  for (const Dim& entry : given) {
    const Dim axis = checked_axis(cx, entry, rank);
    for (const Dim& other : axes_) {
      cx.build.require(1 - equal(axis, other), "the axis {} repeats", {axis});
    }
    axes_.push_back(axis);
  }
  mark_axes(cx, rank);
}

void AxisList::mark_axes(Context& cx, int64_t rank) {
  for (int64_t axis = 0; axis < rank; ++axis) {
    has_.push_back(count() == rank ? 1 : min(pick(axis, Shape(axes_.size(), 1), 0), 1));
  }
  has_ = named(cx, std::move(has_));
}

std::optional<Integers> AxisList::constant() const {
  if (!all_constant(axes_)) return std::nullopt;
  return constants_in(axes_);
}

Dim AxisList::pick(int64_t axis, std::span<const Dim> values, const Dim& otherwise) const {
  Dim value = otherwise;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Dim is_it = equal(axes_[i], axis);
    if (is_it == 1) return values[i];
    if (is_it != 0) value += is_it * (values[i] - otherwise);
  }
  return value;
}

Shape AxisList::without(Context& cx, const Shape& shape) const {
  Shape stays;
  for (const Dim& is_listed : has_) stays.push_back(1 - is_listed);
  const Shape kept = sizes_where(stays, shape, std::ssize(has_) - count());
  return constant() ? kept : named(cx, kept);
}

}  // namespace lissom::onnx
