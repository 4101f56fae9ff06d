// Casts between all numeric types. Those of the coded types are arithmetic on their bits.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// What becomes of a number that an 8-bit float cannot hold.
struct Narrowing {
  enum class Mode : uint8_t { Up, Down, Nearest };
  bool saturates = true;
  Mode mode = Mode::Up;  // Only for f8e8m0; the others round to the nearest, ties to even.
};

Formula convert(Context& cx, Formula x, DType to, Narrowing narrowing = {});

// A coded number as an i32 or an f32, and any other as it is.
Formula decoded(Context& cx, Formula x);

Formula bitcast(Context& cx, Value x, DType to);

// A constant of rank 0 that has more digits than a double holds.
Formula integer_scalar(Context& cx, DType dtype, uint64_t bits);

// Whether it is an integer type, coded or not.
bool holds_integers(DType dtype);
// The least and the greatest value of an integer type of at most 32 bits.
Range range_of(DType dtype);

}  // namespace lissom::onnx
