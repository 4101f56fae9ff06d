// The fused layers that ONNX Runtime's optimisers write, taken apart again.
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/activations.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/layers.h"
#include "onnx/ops/windows.h"

namespace lissom::onnx {
namespace {

constexpr double kBertEpsilon = 1e-12;

// An input with an element for each column of x, in x's type.
Formula per_column(Context& cx, int input, Value x) {
  if (x.rank() == 0) fail("expected rank 1 or more, got {}", x.type());
  return input_of_shape(cx, input, {x.shape().back()}).to(x.dtype());
}

Formula plus_bias(Context& cx, Formula x, int input) {
  return cx.has_input(input) ? x + per_column(cx, input, x) : x;
}

Formula plus_skip(Context& cx, Formula x, Value skip) {
  return x + broadcast_to(cx.build, skip, x.shape());
}

template <bool kIsApproximate>
Results biased_gelu(Context& cx) {
  const Formula x = cx.input(0);
  return gelu(plus_bias(cx, x, 1).widened(), kIsApproximate).to(x.dtype());
}

Results quick_gelu(Context& cx) {
  const Formula x = cx.input(0);
  return swish(x.widened(), cx.real("alpha", 1.702)).to(x.dtype());
}

Results bias_split_gelu(Context& cx) {
  const Formula x = plus_bias(cx, input_of_rank(cx, 0, 3), 1);
  const Dim width = x.shape()[2];
  cx.build.require(equal(width % 2, 0), "cannot halve a width of {}", {width});
  const auto half = [&](int index) { return columns(cx, x, index, width / 2).widened(); };
  return (half(0) * gelu(half(1), false)).to(x.dtype());
}

Results bias_add(Context& cx) { return plus_skip(cx, plus_bias(cx, cx.input(0), 1), cx.input(2)); }

Results fused_matmul(Context& cx) {
  const auto factor = [&](int input, std::string_view batch_flag, std::string_view flag) {
    Formula x = cx.input(input);
    if (cx.flag(batch_flag)) {
      if (x.rank() < 3) fail("{} needs rank 3 or more, got {}", batch_flag, x.type());
      x = cx(move_axis(cx.build, x, 0, x.rank() - 2));
    }
    return cx.flag(flag) && x.rank() > 1 ? transposed(cx, x) : x;
  };
  const Formula a = factor(0, "transBatchA", "transA");
  const Formula y = cx(matmul(cx.build, a, factor(1, "transBatchB", "transB")));
  const double alpha = cx.real("alpha", 1);
  return alpha == 1 ? y : (y.widened() * alpha).to(y.dtype());
}

// Its filters have their channels last too, whatever the schema says.
Results nhwc_conv(Context& cx) {
  const auto channels_first = [&](int input) {
    const Formula x = cx.input(input);
    if (x.rank() < 3) fail("expected rank 3 or more, got {}", x.type());
    return move_axis(cx.build, x, x.rank() - 1, 1);
  };
  const Value x = channels_first(0);
  const Formula y = convolve(cx, x, channels_first(1));
  return plus_bias(cx, cx(move_axis(cx.build, y, 1, y.rank() - 1)), 2);
}

// The scale is at `gamma`, and the shift after it.
graph::Normalized layer_norm(Context& cx, Formula x, int gamma) {
  const Formula scale = per_column(cx, gamma, x.widened());
  graph::Normalized norm = normalize(cx.build, x, {x.rank() - 1}, cx.real("epsilon", kBertEpsilon));
  norm.value = plus_bias(cx, cx(norm.value) * scale, gamma + 1).to(x.dtype());
  return norm;
}

Results skip_layer_normalization(Context& cx) {
  const Formula sum = plus_skip(cx, plus_bias(cx, cx.input(0), 4), cx.input(1));
  const auto [y, mean, inverse_deviation] = layer_norm(cx, sum, 2);
  return std::vector<Value>{y, mean, inverse_deviation, sum};
}

Results skip_simplified_layer_normalization(Context& cx) {
  const Formula sum = plus_skip(cx, plus_bias(cx, cx.input(0), 3), cx.input(1));
  const Formula wide = sum.widened();
  const Formula scale = per_column(cx, 2, wide);
  const Formula inverse =
      inverse_root_mean_square(cx, wide, sum.rank() - 1, cx.real("epsilon", kBertEpsilon));
  return std::vector<Value>{(wide * inverse * scale).to(sum.dtype()),
                            filled(cx, inverse.dtype(), inverse.shape()), inverse, sum};
}

Results embed_layer_normalization(Context& cx) {
  cx.ignore("mask_index_type");
  const Shape& tokens = input_of_rank(cx, 0, 2).shape();
  const auto embedded = [&](int table, Value ids) {
    return cx(graph::Gather{0}, {input_of_rank(cx, table, 2), ids});
  };
  const Formula places = cx.has_input(8) ? cx.input(8) : positions(cx, tokens[1], 1, 2);
  Formula sum = plus_skip(cx, embedded(2, cx.input(0)), embedded(3, places));
  if (cx.has_input(1)) sum = plus_skip(cx, sum, embedded(4, cx.input(1)));

  Formula lengths = filled(cx, DType::I32, {tokens[0]});
  if (cx.has_input(7)) {
    const Formula is_token = input_of_shape(cx, 7, tokens)(Fn::Equal, 1).to(DType::I32);
    lengths = fold_axis(cx, kernel::Reducer::Sum, is_token, 1);
  }
  return std::vector<Value>{layer_norm(cx, sum, 5).value, lengths, sum};
}

// Also SkipGroupNorm, which has two more inputs and gives their sum with the first.
Results group_norm(Context& cx) {
  const int64_t channel_axis = cx.flag("channels_last", true) ? 3 : 1;
  Formula x = cx(move_axis(cx.build, input_of_rank(cx, 0, 4), channel_axis, 3));
  if (cx.has_input(3)) {
    const Value skip = cx.input(3).rank() == 2
                           ? unsqueezed(cx, cx.input(3), 1, 2)
                           : move_axis(cx.build, input_of_rank(cx, 3, 4), channel_axis, 3);
    x = plus_skip(cx, plus_bias(cx, x, 4), skip);
  }
  Formula y = normalize_groups(cx, move_axis(cx.build, x, 3, 1), cx.integer("groups"));
  const int64_t activation = cx.integer("activation");
  if (activation != 0 && activation != 1) fail("activation must be 0 or 1, got {}", activation);
  if (activation == 1) y = swish(y, 1);
  return std::vector<Value>{move_axis(cx.build, y.to(x.dtype()), 1, channel_axis),
                            move_axis(cx.build, x, 3, channel_axis)};
}

}  // namespace

std::vector<Operator> microsoft_layer_operators() {
  return {
      {"com.microsoft.BiasAdd", bias_add},
      {"com.microsoft.BiasGelu", biased_gelu<false>},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
      {"com.microsoft.FastGelu", biased_gelu<true>},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased_gelu<false>},
      {"com.microsoft.GroupNorm", group_norm},
      {"com.microsoft.NhwcConv", nhwc_conv},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipGroupNorm", group_norm},
      {"com.microsoft.SkipLayerNormalization", skip_layer_normalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_simplified_layer_normalization},
  };
}

}  // namespace lissom::onnx
