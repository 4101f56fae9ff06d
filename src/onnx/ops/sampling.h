// Reads tensors between and beyond their elements.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// How much a pixel counts at some distance from a coordinate.
struct Filter {
  int radius;
  double cubic_a = 0;

  Formula weight(Formula distance) const;
};
inline constexpr Filter kLinear = {1};
constexpr Filter cubic_filter(double a) { return {2, a}; }

// The pixels that make up each sample, along one axis. Both have a last axis for the taps.
struct Taps {
  Formula index;
  Formula weight;
};

// A whole number as an i64. What is huge or NaN gives one that lies outside any image.
Formula as_index(Formula whole);
// Whether 0 <= index < size.
Formula is_within(Formula index, const Dim& size);
// Puts negative indices out of range, where they would otherwise count from the end.
Formula never_negative(Formula index, const Dim& size);

// Their indices may lie outside the image.
Taps taps_around(Context& cx, Formula coordinate, const Filter& filter);
Taps zero_outside(const Taps& taps, const Dim& size);

// x[indices..., channels], for indices that broadcast.
Formula pick(Context& cx, Value x, const std::vector<Value>& indices);
// Reduces weight * x[leading..., taps..., channels] over all combinations of taps, where a weight
// of zero gives zero. The samples' shape is the one that all broadcast to; the channels follow it.
Formula blend(Context& cx, Formula x, const std::vector<Value>& leading,
              const std::vector<Taps>& taps, kernel::Reducer reducer = kernel::Reducer::Sum);

// In a float type that holds its values: as it is computed in, if it is a float.
Formula as_blendable(Formula x);

}  // namespace lissom::onnx
