// Fourier transforms. They work in f64, and a complex number is a last axis of size 2.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// cos(2 pi turns / period), for an i64. The angle is reduced in integers, so zeros are exact.
Formula cosine(Formula turns, const Dim& period);

// Along the last axis but one. Memory is linear in its size n. Time is n log n if that is constant,
// and else n^(4/3).
Formula fourier_transform(Context& cx, Formula x);
// Not divided by n.
Formula inverse_fourier_transform(Context& cx, Formula x);

}  // namespace lissom::onnx
