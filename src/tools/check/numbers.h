// Measures of tensors. They skip strings, and see narrow types only as bits.
#pragma once

#include <random>

#include "runtime/object.h"

namespace lissom::tools {

// The larger of the relative L2 error, and the largest difference over the largest magnitude. It is
// infinite if shapes, NaNs or infinities differ, and 0 only for equal values.
double distance(const Tensor& actual, const Tensor& expected);
double distance(const runtime::Object& actual, const runtime::Object& expected);

struct Extent {
  double peak = 0;  // The largest finite magnitude.
  bool has_nan = false;
  bool has_infinity = false;

  void add(const Tensor& tensor);
};
Extent extent_of(const runtime::Object& value);

bool is_empty(const runtime::Object& value);
// Whether it is a tensor of several elements, all equal.
bool is_constant(const runtime::Object& value);

// A copy that owns its elements.
Tensor converted(const Tensor& tensor, DType dtype);
// A copy with each float moved up or down by that part of itself. Whole numbers stay, since they
// are likely to be exact.
Tensor shaken(const Tensor& tensor, double part, std::mt19937& random);

}  // namespace lissom::tools
