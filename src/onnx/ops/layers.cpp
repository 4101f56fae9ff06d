// Matrix products and normalisations.
#include "onnx/ops/layers.h"

#include <cmath>

#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

Results matmul(Context& cx) {
  const Formula a = cx.input(0);
  const Formula b = cx.input(1);
  if (a.dtype() != b.dtype())
    fail("the element types must be equal, got {} and {}", a.dtype(), b.dtype());
  return cx(graph::matmul(cx.build, a, b)).to(a.dtype());
}

Results gemm(Context& cx) {
  const auto matrix = [&](int input, std::string_view is_transposed) {
    const Formula x = cx.input(input);
    // From opset 29, the first may be of any rank.
    if (x.rank() != 2 && (input == 1 || cx.opset < 29)) fail("expected a matrix, got {}", x.type());
    return !cx.flag(is_transposed) || x.rank() < 2 ? x : transposed(cx, x);
  };
  const Formula a = matrix(0, "transA");
  const double alpha = cx.real("alpha", 1);
  const double beta = cx.real("beta", 1);
  const bool has_fractions = alpha != std::trunc(alpha) || beta != std::trunc(beta);
  const DType dtype = is_integer(a.dtype()) && has_fractions ? DType::F64 : a.dtype();
  const auto scaled = [&](Formula x, double by) {
    return by == 1 ? x.to(dtype) : (x.to(compute_type(dtype)) * by).to(dtype);
  };
  Formula y = scaled(cx(graph::matmul(cx.build, a, matrix(1, "transB"))), alpha);
  cx.ignore_input(2);
  if (cx.has_input(2) && beta != 0) {
    y = y + broadcast_to(cx.build, scaled(cx.input(2), beta), y.shape());
  }
  return y.to(a.dtype());
}

// A sum of products reads the chosen weights in place, where a matmul would copy them for each row.
Results grouped_matmul(Context& cx) {
  const Formula x = input_of_rank(cx, 0, 2);
  const bool is_transposed = cx.flag("transB");
  Shape shape = input_of_rank(cx, 1, 3).shape();
  shape[is_transposed ? 2 : 1] = x.shape()[1];
  const Formula groups = input_of_shape(cx, 2, {x.shape()[0], input_of_rank(cx, 2, 2).shape()[1]});
  const Formula weights = cx(graph::Gather{0}, {input_of_shape(cx, 1, shape), groups}).widened();
  const int64_t depth_axis = is_transposed ? 3 : 2;
  const Formula rows = unsqueezed(cx, unsqueezed(cx, x.widened(), 1), is_transposed ? 2 : 3);
  Formula y = fold_axis(cx, kernel::Reducer::Sum, weights * rows, depth_axis);
  if (cx.has_input(3)) {
    const Formula bias = input_of_shape(cx, 3, {shape[0], y.shape()[2]});
    y = y + cx(graph::Gather{0}, {bias, groups}).widened();
  }
  return y.to(x.dtype());
}

// An input that has one element for each channel of x, in x's type and ready to broadcast.
Formula per_channel(Context& cx, int input, Value x) {
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  Shape shape(x.rank(), 1);
  shape[1] = x.shape()[1];
  return cx(reshape(cx.build, cx.input(input).to(x.dtype()), std::move(shape)));
}

struct Moments {
  Formula mean;
  Formula variance;
};

Moments moments_of(Context& cx, Formula x, const Integers& axes) {
  const Formula centre = cx(mean(cx.build, x, axes));
  const Formula deviation = x - centre;
  return {centre, cx(mean(cx.build, deviation * deviation, axes))};
}

// The running statistics after this batch and, before opset 14, the batch's own.
std::vector<Value> statistics_to_keep(Context& cx, const Moments& running, const Moments& batch) {
  const double momentum = cx.real("momentum", 0.9);
  const auto like_input = [&](Formula statistic, int input) {
    return reshape(cx.build, statistic.to(cx.input(input).dtype()), cx.input(input).shape());
  };
  return {like_input(running.mean * momentum + batch.mean * (1 - momentum), 3),
          like_input(running.variance * momentum + batch.variance * (1 - momentum), 4),
          like_input(batch.mean, 3), like_input(batch.variance, 4)};
}

Results batch_normalization(Context& cx) {
  const Shape& shape = cx.input(0).shape();
  Formula x = cx.input(0).widened();
  // A vector is one channel, and without `spatial` each element of a sample is a channel.
  if (const bool is_spatial = cx.flag("spatial", true);
      x.rank() == 1 || (x.rank() > 1 && !is_spatial)) {
    x = cx(reshape(cx.build, x, {shape[0], product(std::span(shape).subspan(1))}));
  }
  const Moments running = {per_channel(cx, 3, x), per_channel(cx, 4, x)};
  const bool is_training = cx.opset < 14 ? cx.has_output(1) : cx.flag("training_mode");
  Integers axes = axes_between(0, x.rank());
  axes.erase(axes.begin() + 1);
  const Moments used = is_training ? moments_of(cx, x, axes) : running;

  const Formula deviation = (used.variance + cx.real("epsilon", kUsualEpsilon))(Fn::Sqrt);
  const Formula scale = per_channel(cx, 1, x) / deviation;
  const Formula shift = per_channel(cx, 2, x) - used.mean * scale;
  const Value y = reshape(cx.build, (x * scale + shift).to(cx.input(0).dtype()), shape);
  cx.ignore("momentum");
  if (!is_training) return y;
  std::vector<Value> results = statistics_to_keep(cx, running, used);
  results.insert(results.begin(), y);
  return results;
}

Results mean_variance_normalization(Context& cx) {
  const Formula x = cx.input(0).widened();
  const auto given = cx.get<Integers>("axes", Integers{0, 2, 3});
  const Integers axes = given.empty() ? axes_between(0, x.rank())
                                      : normalize_axes(Shape(given.begin(), given.end()), x.rank());
  const auto [centre, variance] = moments_of(cx, x, axes);
  return ((x - centre) / (variance(Fn::Sqrt) + cx.real("epsilon", 1e-9))).to(cx.input(0).dtype());
}

// Statistics are always kept in f32 or better, whatever the stash_type allows.
graph::Normalized normalized(Context& cx, Value x, int64_t first_axis) {
  cx.ignore("stash_type");
  return normalize(cx.build, x, axes_between(first_axis, x.rank()),
                   cx.real("epsilon", kUsualEpsilon));
}

Formula scale_and_shift_channels(Context& cx, Value x) {
  const Formula scaled = cx(x) * per_channel(cx, 1, x);
  return scaled + per_channel(cx, 2, x);
}

Results instance_normalization(Context& cx) {
  const Formula x = cx.input(0);
  return scale_and_shift_channels(cx, normalized(cx, x, 2).value).to(x.dtype());
}

Results group_normalization(Context& cx) {
  const Formula x = cx.input(0);
  return normalize_groups(cx, x, cx.integer("num_groups"), cx.opset < 21).to(x.dtype());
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
    const DType stash = cx.dtype("stash_type", DType::F32);
    results.insert(results.end(), {cx(norm.mean).to(stash), cx(norm.inverse_deviation).to(stash)});
  }
  return results;
}

// The second result is only that of ONNX Runtime's SimplifiedLayerNormalization.
Results rms_normalization(Context& cx) {
  const Formula x = cx.input(0).widened();
  const Formula inverse = inverse_root_mean_square(
      cx, x, normalize_axis(cx.integer("axis", -1), x.rank()), cx.real("epsilon", kUsualEpsilon));
  const Formula y = x * inverse;
  const DType stash = cx.dtype("stash_type", DType::F32);
  return std::vector<Value>{(y * stretched(cx, 1, y)).to(cx.input(1).dtype()), inverse.to(stash)};
}

}  // namespace

Formula inverse_root_mean_square(Context& cx, Formula x, int64_t first_axis, double epsilon) {
  x = x.widened();
  return (cx(mean(cx.build, x * x, axes_between(first_axis, x.rank()))) + epsilon)(Fn::Rsqrt);
}

// The largest adds exactly 1 to the sum. Without that, a result near 0 keeps its digits.
Formula log_softmax_over(Context& cx, Formula x, const Integers& axes) {
  const Formula shifted = x - reduce(cx.build, kernel::Reducer::Max, x, axes);
  const Formula is_largest = shifted(Fn::Equal, 0);
  const auto sum = [&](Value terms) {
    return cx(reduce(cx.build, kernel::Reducer::Sum, terms, axes));
  };
  const Formula ties = sum(is_largest.to(x.dtype())) - 1;
  return shifted - (sum(x.like(0).where(is_largest, shifted(Fn::Exp))) + ties)(Fn::Log1p);
}

Formula normalize_groups(Context& cx, Value x, int64_t groups, bool scales_groups) {
  if (x.rank() < 2 || groups < 1) fail("cannot split {} into {} groups", x.type(), groups);
  Shape split = x.shape();
  split[1] = split[1] / groups;
  split.insert(split.begin() + 1, groups);
  const Value grouped = normalized(cx, reshape(cx.build, x, split), 2).value;
  if (scales_groups) return cx(reshape(cx.build, scale_and_shift_channels(cx, grouped), x.shape()));
  return scale_and_shift_channels(cx, reshape(cx.build, grouped, x.shape()));
}

std::vector<Operator> layer_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Gemm", gemm},
      {"GroupNormalization", group_normalization},
      {"GroupedMatMul", grouped_matmul},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", layer_normalization},
      {"MatMul", matmul},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization},
  };
}

}  // namespace lissom::onnx
