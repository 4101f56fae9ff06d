// Matrix products and normalisations.
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

constexpr double kUsualEpsilon = 1e-5;

Results matmul(Context& cx) { return graph::matmul(cx.build, cx.input(0), cx.input(1)); }

Results gemm(Context& cx) {
  const auto matrix = [&](int input, std::string_view transposed) -> Value {
    const Value x = cx.input(input);
    // From opset 29, the first may be of any rank.
    if (x.rank() != 2 && (input == 1 || cx.opset < 29)) fail("expected a matrix, got {}", x.type());
    if (!cx.flag(transposed) || x.rank() < 2) return x;
    return move_axis(cx.build, x, x.rank() - 1, x.rank() - 2);
  };
  const auto scaled = [&](Formula x, double by) {
    if (by == 1) return x;
    if (!is_float(x.dtype())) fail("alpha and beta are supported only for floats");
    return (x.widened() * by).to(x.dtype());
  };
  const Value a = matrix(0, "transA");
  const Formula product =
      scaled(cx(graph::matmul(cx.build, a, matrix(1, "transB"))), cx.real("alpha", 1));
  const double beta = cx.real("beta", 1);
  cx.ignore_input(2);
  if (!cx.has_input(2) || beta == 0) return product;
  return product + broadcast_to(cx.build, scaled(cx.input(2), beta), product.shape());
}

// An input that has one element for each channel of x, in x's type and ready to broadcast.
Formula per_channel(Context& cx, int input, Value x) {
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  Shape shape(x.rank(), 1);
  shape[1] = x.shape()[1];
  return cx(reshape(cx.build, cx.input(input).to(x.dtype()), std::move(shape)));
}

Results batch_normalization(Context& cx) {
  if (cx.flag("training_mode")) fail("training is not supported");
  if (!cx.flag("spatial", true)) fail("spatial=0 is not supported");
  cx.ignore("momentum");
  const Formula x = cx.input(0).widened();
  const Formula deviation = (per_channel(cx, 4, x) + cx.real("epsilon", kUsualEpsilon))(Fn::Sqrt);
  const Formula scale = per_channel(cx, 1, x) / deviation;
  const Formula shift = per_channel(cx, 2, x) - per_channel(cx, 3, x) * scale;
  return (x * scale + shift).to(cx.input(0).dtype());
}

// Statistics are always kept in f32 or better, whatever the stash_type allows.
graph::Normalized normalized(Context& cx, Value x, int64_t first_axis) {
  cx.ignore("stash_type");
  return normalize(cx.build, x, axes_between(first_axis, x.rank()),
                   cx.real("epsilon", kUsualEpsilon));
}

Value scale_and_shift_channels(Context& cx, Value x) {
  const Formula scaled = cx(x) * per_channel(cx, 1, x);
  return (scaled + per_channel(cx, 2, x)).to(cx.input(0).dtype());
}

Results instance_normalization(Context& cx) {
  return scale_and_shift_channels(cx, normalized(cx, cx.input(0), 2).value);
}

Results group_normalization(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t groups = cx.integer("num_groups");
  if (x.rank() < 2 || groups < 1) fail("cannot split {} into {} groups", x.type(), groups);
  Shape split = x.shape();
  split[1] = split[1] / groups;
  split.insert(split.begin() + 1, groups);
  const Value grouped = normalized(cx, reshape(cx.build, x, split), 2).value;
  // Before opset 21, the scale and the bias have one element for each group.
  if (cx.opset < 21) return reshape(cx.build, scale_and_shift_channels(cx, grouped), x.shape());
  return scale_and_shift_channels(cx, reshape(cx.build, grouped, x.shape()));
}

Value stretched(Context& cx, int input, Value like) {
  return broadcast_to(cx.build, cx.input(input).to(like.dtype()), like.shape());
}

Results layer_normalization(Context& cx) {
  const Formula x = cx.input(0);
  const graph::Normalized norm =
      normalized(cx, x, normalize_axis(cx.integer("axis", -1), x.rank()));
  Formula y = cx(norm.value) * stretched(cx, 1, norm.value);
  if (cx.has_input(2)) y = y + stretched(cx, 2, y);
  std::vector<Value> results = {y.to(x.dtype())};
  if (cx.output_count() > 1) {
    const DType stash = cx.has("stash_type") ? cx.dtype("stash_type") : DType::F32;
    results.insert(results.end(), {cx(norm.mean).to(stash), cx(norm.inverse_deviation).to(stash)});
  }
  return results;
}

Results rms_normalization(Context& cx) {
  cx.ignore("stash_type");
  const Formula x = cx.input(0).widened();
  const Integers axes = axes_between(normalize_axis(cx.integer("axis", -1), x.rank()), x.rank());
  const Formula power = cx(mean(cx.build, x * x, axes));
  const Formula y = x * (power + cx.real("epsilon", kUsualEpsilon))(Fn::Rsqrt);
  return (y * stretched(cx, 1, y)).to(cx.input(1).dtype());
}

}  // namespace

std::vector<Operator> layer_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Gemm", gemm},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", layer_normalization},
      {"MatMul", matmul},
      {"RMSNormalization", rms_normalization},
  };
}

}  // namespace lissom::onnx
