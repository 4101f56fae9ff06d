// The arithmetic that the quantised operators share. A null zero point stands for 0.
#pragma once

#include "onnx/ops/conversions.h"

namespace lissom::onnx {

// How the integers, or small floats, of a tensor stand for real numbers: (q - zero) * scale.
struct Quantization {
  Value scale;
  Value zero;
  // They broadcast, but each may also serve a block of neighbours along one axis.
  int64_t block_axis = 0;
  int64_t block_size = 1;
};

// The input, or a null value if it is left out.
Value optional_input(Context& cx, int index);

// Each element of x, `times` over along an axis, of which the first `count` stay.
Formula repeat_each(Context& cx, Value x, int64_t axis, int64_t times, const Dim& count);

// q - zero, as i32 if q holds integers and else as f32.
Formula centered(Context& cx, Formula q, Value zero);

// It multiplies in f32. Weights that no integer product could take are worked out at once, so they
// run as fast as any others.
Formula dequantize(Context& cx, Formula q, const Quantization& by, DType to);

// It divides in f32 unless told otherwise. The result has the type `to`.
Formula quantize(Context& cx, Formula x, const Quantization& by, DType to,
                 DType precision = DType::F32, bool saturates = true);
// The rest of that, after the division.
Formula round_and_shift(Context& cx, Formula steps, Value zero, DType to, bool saturates = true);

// As u8, over the range of x and 0.
struct Quantized {
  Formula q;
  Quantization by;
};
Quantized quantize_dynamically(Context& cx, Formula x);

// a / b in f32, which a GPU would otherwise only approximate.
Formula exact_quotient(Formula a, Formula b);

// Cuts the bits along an axis of unsigned words, low bits first, into `count` u8 codes.
Formula unpack_codes(Context& cx, Formula words, int64_t axis, int bits, const Dim& count);

}  // namespace lissom::onnx
