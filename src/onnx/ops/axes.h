// Arithmetic on axes and sizes that may be known only at run time. With constants it all folds.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// Whether it comes from the elements of a tensor, rather than from constants and sizes.
bool is_from_data(const Dim& number);

// The size if the condition holds, and 1 if not. Unlike select(), it keeps a product to one term.
Dim size_or_one(const Dim& condition, const Dim& size);

// The sizes whose conditions hold, which must be `count` many.
Shape sizes_where(const Shape& conditions, const Shape& sizes, int64_t count);

// A list of distinct axes of a tensor, of which negative ones count from the end.
class AxisList {
 public:
  AxisList(Context& cx, const Shape& given, int64_t rank);

  int64_t count() const { return std::ssize(axes_); }
  // Nothing unless all are known at compile time.
  std::optional<Integers> constant() const;

  Dim has(int64_t axis) const;
  // Of a value for each entry of the list, that for this axis.
  Dim pick(int64_t axis, std::span<const Dim> values, const Dim& otherwise) const;
  // The sizes of the axes that are not in the list.
  Shape without(const Shape& shape) const;

 private:
  Shape axes_;
  int64_t rank_;
};

}  // namespace lissom::onnx
