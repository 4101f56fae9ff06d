// Arithmetic on axes and sizes that may be known only at run time. With constants it all folds.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// Whether it comes from the elements of a tensor, rather than from constants and sizes.
bool is_from_data(const Dim& number);

// A new symbol for each of these that has a formula, which the host then works out. It keeps the
// formulas that follow short. None may be negative.
Shape named(Context& cx, Shape sizes);

// The size if the condition holds, and 1 if not. Unlike select(), it keeps a product to one term.
Dim size_or_one(const Dim& condition, const Dim& size);

// The product of the sizes before an axis, its own size, and the product of those after it.
Shape sizes_around(Context& cx, const Shape& sizes, const Dim& axis);

// The sizes whose conditions hold, which must be `count` many.
Shape sizes_where(const Shape& conditions, const Shape& sizes, int64_t count);

// Counts a negative axis from the end. One that is out of range is an Error, or fails the run.
Dim checked_axis(Context& cx, const Dim& given, int64_t rank);

// A list of distinct axes of a tensor, of which negative ones count from the end.
class AxisList {
 public:
  AxisList(Context& cx, const Shape& given, int64_t rank);

  int64_t count() const { return std::ssize(axes_); }
  // Nothing unless all are known at compile time.
  std::optional<Integers> constant() const;

  const Dim& has(int64_t axis) const { return has_[axis]; }
  // Of a value for each entry of the list, that for this axis.
  Dim pick(int64_t axis, std::span<const Dim> values, const Dim& otherwise) const;
  // The sizes of the axes that are not in the list.
  Shape without(Context& cx, const Shape& shape) const;

 private:
  void mark_axes(Context& cx, int64_t rank);

  Shape axes_;
  Shape has_;  // A condition for each of the tensor's axes.
};

}  // namespace lissom::onnx
