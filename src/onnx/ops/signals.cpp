// Spectra, and the windows and filters that go with them.
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/axes.h"
#include "onnx/ops/fourier.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

// Cuts an axis, or fills it with zeros.
Formula with_length(Context& cx, Value x, int64_t axis, const Dim& length) {
  return extended(cx, slice(cx.build, x, axis, 0, min(x.shape()[axis], length)), axis, length);
}

Formula as_complex(Context& cx, Formula x) {
  const Dim parts = x.shape().back();
  cx.build.require(less(0, parts) * less(parts, 3),
                   "the last axis must have size 1 (real) or 2 (complex), got {}", {parts});
  return with_length(cx, x.to(DType::F64), x.rank() - 1, 2);
}

// These take and give [outer, inner, length, parts].
Formula spectrum_of(Context& cx, Value x, const Dim& n, bool is_one_sided) {
  const Formula spectrum = fourier_transform(cx, with_length(cx, x, 2, n));
  return cx(slice(cx.build, spectrum, 2, 0, is_one_sided ? n / 2 + 1 : n));
}

Formula signal_of(Context& cx, Formula x, const Dim& n, bool is_one_sided) {
  x = with_length(cx, x, 2, n);
  if (!is_one_sided) return inverse_fourier_transform(cx, x) / n;
  // A frequency also stands for its mirror image, which has the same real part, unless it is that.
  const Formula twice = positions(cx, n, 2, 4) * 2;
  const Formula counted = (x * 2).where((twice > 0)(Fn::And, twice < n), x);
  const Formula signal = inverse_fourier_transform(cx, counted.where(twice < n + 1, 0));
  return cx(slice(cx.build, signal, 3, 0, 1)) / n;
}

Results dft(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t rank = x.rank();
  if (rank < 2) fail("expected rank 2 or more, got {}", x.type());
  const Dim given = cx.opset < 20 ? cx.integer("axis", 1) : cx.has_input(2) ? cx.size(2) : -2;
  const Dim axis = given + less(given, 0) * rank;
  cx.build.require(less_equal(0, axis) * less(axis, rank - 1),
                   "axis {} is no axis of a signal of rank {}", {given, rank});
  const bool is_inverse = cx.flag("inverse");
  const bool is_one_sided = cx.flag("onesided");

  Shape shape(x.shape().begin(), x.shape().end() - 1);
  Shape split = sizes_around(cx, shape, axis);
  const Dim natural = is_inverse && is_one_sided ? 2 * (split[1] - 1) : split[1];
  const Dim n = cx.has_input(1) ? cx.size(1) : natural;
  cx.build.require(less(0, n), "a transform cannot have the length {}", {n});
  split.push_back(x.shape().back());
  const Formula rows = as_complex(cx, cx(move_axis(cx.build, reshape(cx.build, x, split), 1, 2)));
  const Formula y =
      is_inverse ? signal_of(cx, rows, n, is_one_sided) : spectrum_of(cx, rows, n, is_one_sided);

  for (int64_t i = 0; i < rank - 1 && y.shape()[2] != split[1]; ++i) {
    shape[i] = select(equal(i, axis), y.shape()[2], shape[i]);
    if (!axis.is_constant()) shape[i] = named(cx, {shape[i]})[0];
  }
  shape.push_back(y.shape()[3]);
  return reshape(cx.build, move_axis(cx.build, y.to(x.dtype()), 2, 1), shape);
}

Results stft(Context& cx) {
  Formula signal = cx.input(0);
  // Exporters leave out the last axis of a real signal.
  if (signal.rank() == 2) signal = unsqueezed(cx, signal, 2);
  if (signal.rank() != 3) fail("expected a signal of rank 3, got {}", signal.type());
  const Dim samples = signal.shape()[1];
  const Dim step = cx.size(1);
  const Dim n = cx.has_input(3)   ? cx.size(3)
                : cx.has_input(2) ? cx.input(2).type().count()
                                  : samples;
  cx.build.require(less(0, step), "frames cannot be {} samples apart", {step});
  cx.build.require(less(0, n) * less_equal(n, samples),
                   "a signal of {} samples has no frames of {}", {samples, n});

  const Formula starts = positions(cx, (samples - n) / step + 1, 0, 2) * step;
  Formula frames = cx(graph::Gather{1}, {signal, starts + positions(cx, n, 1, 2)}).to(DType::F64);
  if (cx.has_input(2)) {
    frames = frames * unsqueezed(cx, input_of_shape(cx, 2, {n}), 1).to(DType::F64);
  }
  return spectrum_of(cx, as_complex(cx, frames), n, cx.flag("onesided", true)).to(signal.dtype());
}

Formula as_output(Context& cx, Formula x) { return x.to(cx.dtype("output_datatype", DType::F32)); }

// Element i is the sum of terms[k] * cos(2 pi k i / period).
Value cosine_window(Context& cx, const std::vector<double>& terms) {
  const Dim size = cx.size(0);
  const Dim period = cx.flag("periodic", true) ? size : size - 1;
  const Formula place = positions(cx, size, 0, 1);
  Formula sum = cx(scalar(cx.build, DType::F64, terms[0]));
  for (int k = 1; k < std::ssize(terms); ++k) sum = sum + cosine(place * k, period) * terms[k];
  return as_output(cx, sum);
}

Results hann_window(Context& cx) { return cosine_window(cx, {0.5, -0.5}); }
Results blackman_window(Context& cx) { return cosine_window(cx, {0.42, -0.5, 0.08}); }

Results hamming_window(Context& cx) {
  if (cx.opset < 29) return cosine_window(cx, {25.0 / 46, -21.0 / 46});
  return cosine_window(cx, {cx.real("alpha", 0.54), -cx.real("beta", 0.46)});
}

// Triangles, whose corners are evenly spaced in mels and then rounded down to frequency bins.
Results mel_weight_matrix(Context& cx) {
  constexpr double kCornerHertz = 700;
  const Dim bands = cx.size(0);
  const Dim length = cx.size(1);
  const auto number = [&](int input) { return cx.as_scalar(cx.input(input)).to(DType::F64); };
  // Mels, but for a constant factor.
  const Formula low = (number(3) / kCornerHertz)(Fn::Log1p);
  const Formula step = ((number(4) / kCornerHertz)(Fn::Log1p)-low) / (bands + 2);
  const auto corner = [&](int which) {
    const Formula mels = (positions(cx, bands, 1, 2) + which).to(DType::F64) * step + low;
    return (mels(Fn::Expm1) * kCornerHertz * (length + 1) / number(2))(Fn::Floor);
  };
  const Formula bin = positions(cx, length / 2 + 1, 0, 2).to(DType::F64);
  const Formula peak = corner(1);
  const Formula foot = corner(0).where(bin < peak, corner(2));
  const Formula height = ((bin - foot) / (peak - foot)).where(foot(Fn::Equal, peak)(Fn::Not), 0);
  return as_output(cx, bin.like(1).where(bin(Fn::Equal, peak), height(Fn::Max, 0)));
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"BlackmanWindow", blackman_window},    {"DFT", dft},
      {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
      {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft},
  };
}

}  // namespace lissom::onnx
