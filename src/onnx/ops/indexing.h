// What the operators that move elements share.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// The scalar 0, false or "".
Formula zero_of(Context& cx, DType dtype);

// Each element's own index along one axis of a shape.
Formula own_index(Context& cx, const Shape& shape, int64_t axis);

// An index tensor for each axis of x: `indices` for the given one, and own indices for the others.
std::vector<Value> indices_along(Context& cx, Value x, Value indices, int64_t axis);
// The elements of x at those indices.
Formula gather_along(Context& cx, Value x, Value indices, int64_t axis);

// A tensor for each position along the last axis of `indices`, which may have up to `most`.
std::vector<Value> split_coordinates(Context& cx, Value indices, int64_t most);

}  // namespace lissom::onnx
