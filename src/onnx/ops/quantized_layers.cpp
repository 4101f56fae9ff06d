// Products and other layers of quantised tensors. Sums of integers are exact, and wrap at 32 bits.
#include "graph/integer_products.h"
#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "onnx/operators.h"
#include "onnx/ops/activations.h"
#include "onnx/ops/block_weights.h"
#include "onnx/ops/geometry.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/quantized.h"

namespace lissom::onnx {
namespace {

// An input with one element, or one for each position along the axis that lies `from_end` from the
// last. It is ready to broadcast, or null if it is left out.
Value along(Context& cx, int input, int from_end) {
  if (!cx.has_input(input)) return {};
  const Value parameter = cx.input(input);
  if (parameter.type().count() == 1 || from_end < 0) return reshape(cx.build, parameter, {});
  return parameter.rank() == 1 ? along_axis(cx.build, parameter, 0, from_end + 1) : parameter;
}

Value per_tensor(Context& cx, int input) { return along(cx, input, -1); }

// For a matmul of a and b, of which either may be a vector.
Value per_row(Context& cx, int input, Value a) { return along(cx, input, a.rank() > 1 ? 1 : -1); }
Value per_column(Context& cx, int input, Value b) {
  return along(cx, input, b.rank() > 1 ? 0 : -1);
}

graph::Codes codes(Value q, Value zero) {
  if (size_of(q.dtype()) != 1 || q.dtype() == DType::Bool) {
    fail("expected numbers of 8 bits, got {}", q.type());
  }
  if (zero && zero.dtype() != q.dtype())
    fail("{} cannot have the zero point {}", q.type(), zero.type());
  return {q, zero};
}

bool are_bytes(graph::Codes a, graph::Codes b) {
  return is_byte(a.values.dtype()) && is_byte(b.values.dtype());
}

Formula multiply(Context& cx, Value a, Value a_zero, Value b, Value b_zero) {
  const graph::Codes first = codes(a, a_zero);
  const graph::Codes second = codes(b, b_zero);
  if (are_bytes(first, second)) return cx(integer_matmul(cx.build, first, second));
  Formula left = centered(cx, cx(a), a_zero);
  Formula right = centered(cx, cx(b), b_zero);
  if (left.dtype() != right.dtype()) left = left.to(DType::F32), right = right.to(DType::F32);
  return cx(graph::matmul(cx.build, left, right));
}

Formula single(Context& cx, Value scale) {
  if (!scale) fail("a scale cannot be left out");
  return cx(scale).to(DType::F32);
}

Formula scaled(Context& cx, Formula sums, Formula scale) {
  return sums.to(DType::F32) * broadcast_to(cx.build, scale, sums.shape());
}

Formula with_bias(Context& cx, Formula y, Value bias) {
  return bias ? y + broadcast_to(cx.build, bias, y.shape()) : y;
}

// The result's scale and zero point are the inputs from `first` on. As ONNX Runtime does, this
// multiplies by one quotient of all the scales.
Formula requantize(Context& cx, Formula sums, Formula scale, int first) {
  const Formula multiplier = exact_quotient(scale, single(cx, per_tensor(cx, first)));
  const DType to = cx.input(first + 1).dtype();
  return round_and_shift(cx, scaled(cx, sums, multiplier), per_tensor(cx, first + 1), to);
}

Results matmul_integer(Context& cx) {
  const Formula a = cx.input(0);
  const Formula b = cx.input(1);
  return multiply(cx, a, per_row(cx, 2, a), b, per_column(cx, 3, b));
}

Results qlinear_matmul(Context& cx) {
  const Formula a = cx.input(0);
  const Formula b = cx.input(3);
  const Formula sums = multiply(cx, a, per_row(cx, 2, a), b, per_column(cx, 5, b));
  return requantize(cx, sums, single(cx, per_row(cx, 1, a)) * single(cx, per_column(cx, 4, b)), 6);
}

Results matmul_integer_to_float(Context& cx) {
  const Formula a = cx.input(0);
  const Formula b = cx.input(1);
  const Formula sums = multiply(cx, a, per_row(cx, 4, a), b, per_column(cx, 5, b));
  const Formula scale = single(cx, per_row(cx, 2, a)) * single(cx, per_column(cx, 3, b));
  return with_bias(cx, scaled(cx, sums, scale).to(cx.input(2).dtype()), optional_input(cx, 6));
}

Results dynamic_quantize_matmul(Context& cx) {
  const auto [a, by] = quantize_dynamically(cx, cx.input(0));
  const Formula b = cx.input(1);
  const Formula sums = multiply(cx, a, by.zero, b, per_column(cx, 3, b));
  const Formula scale = cx(by.scale) * single(cx, per_column(cx, 2, b));
  return with_bias(cx, scaled(cx, sums, scale), optional_input(cx, 4));
}

Results qgemm(Context& cx) {
  const auto matrix = [&](int input, std::string_view is_transposed) -> Value {
    const Formula q = cx.input(input);
    if (q.rank() != 2) fail("expected a matrix, got {}", q.type());
    if (!cx.flag(is_transposed)) return q;
    const auto* weights = q.made_by<graph::Constant>();
    if (weights == nullptr) return transposed(cx, q);
    // Only the sums of a constant are worked out at once.
    const Tensor& rows = weights->value;
    return cx(graph::Constant{
        rows.view({rows.shape()[1], rows.shape()[0]}, {rows.strides()[1], rows.strides()[0]})});
  };
  const Value a = matrix(0, "transA");
  const Value b = matrix(3, "transB");
  const Formula product = multiply(cx, a, per_tensor(cx, 2), b, along(cx, 5, 0));
  const Formula sums = with_bias(cx, product, optional_input(cx, 6));
  const Formula scale =
      single(cx, per_tensor(cx, 1)) * cx.real("alpha", 1) * single(cx, along(cx, 4, 0));
  return cx.has_input(7) ? requantize(cx, sums, scale, 7) : scaled(cx, sums, scale);
}

Formula convolve_integers(Context& cx, int x, int x_zero, int w, int w_zero) {
  const graph::Codes image = codes(cx.input(x), per_tensor(cx, x_zero));
  const graph::Codes filters = codes(cx.input(w), along(cx, w_zero, cx.input(w).rank() - 1));
  if (!are_bytes(image, filters)) {
    fail("expected u8 or i8, got {} and {}", image.values.type(), filters.values.type());
  }
  const graph::Window window = sliding(cx, image.values, filter_size(cx, filters.values)).window;
  return cx(integer_conv(cx.build, {positive(cx, "group", 1), window}, image, filters));
}

Results conv_integer(Context& cx) { return convolve_integers(cx, 0, 2, 1, 3); }

Results qlinear_conv(Context& cx) {
  const Formula sums = convolve_integers(cx, 0, 2, 3, 5);
  const int channel = sums.rank() - 2;
  const Formula scale = single(cx, per_tensor(cx, 1)) * single(cx, along(cx, 4, channel));
  return requantize(cx, with_bias(cx, sums, along(cx, 8, channel)), scale, 6);
}

int64_t attribute_between(Context& cx, std::string_view name, Range range,
                          std::optional<int64_t> otherwise = {}) {
  const int64_t value = cx.integer(name, otherwise);
  if (value < range.min || value > range.max) {
    fail("{} must lie between {} and {}, got {}", name, range.min, range.max, value);
  }
  return value;
}

Results matmul_n_bits(Context& cx) {
  cx.ignore("accuracy_level");  // It only allows less accuracy.
  if (cx.flag("weight_prepacked")) fail("weights that are packed for one device are not supported");
  const Formula a = cx.input(0);
  const int64_t depth = attribute_between(cx, "K", {0, 1 << 24});
  const int64_t columns = attribute_between(cx, "N", {0, INT32_MAX});
  const auto bits = static_cast<int>(attribute_between(cx, "bits", {1, 8}, 4));
  const int64_t block = attribute_between(cx, "block_size", {1, INT32_MAX});
  const Value b = block_weights(cx, {bits, block, depth, columns}, a.dtype());
  return with_bias(cx, cx(graph::matmul(cx.build, a, b)), optional_input(cx, 5));
}

// The rest are what ONNX Runtime's quantiser puts between products. Each tensor is followed by its
// scale and zero point.
Formula real_input(Context& cx, int first) {
  const Formula q = cx.input(first);
  cx.any_input(first + 1);  // The scale cannot be left out.
  return dequantize(cx, q, {per_tensor(cx, first + 1), per_tensor(cx, first + 2)}, DType::F32);
}

Formula quantized_result(Context& cx, Formula y, int scale, int like = 0) {
  cx.any_input(scale);
  return quantize(cx, y, {per_tensor(cx, scale), per_tensor(cx, scale + 1)},
                  cx.input(like).dtype());
}

template <Fn function>
Results qlinear_binary(Context& cx) {
  return quantized_result(cx, real_input(cx, 0)(function, real_input(cx, 3)), 6);
}

Results qlinear_sigmoid(Context& cx) {
  return quantized_result(cx, real_input(cx, 0)(Fn::Sigmoid), 3);
}

Results qlinear_leaky_relu(Context& cx) {
  return quantized_result(cx, leaky_relu(real_input(cx, 0), cx.real("alpha", 0.01)), 3);
}

Results qlinear_global_average_pool(Context& cx) {
  const Formula x = real_input(cx, 0);
  const int first = cx.flag("channels_last") ? 1 : 2;
  return quantized_result(cx, cx(mean(cx.build, x, axes_between(first, first + x.rank() - 2))), 3);
}

Results qlinear_softmax(Context& cx) {
  const Formula x = real_input(cx, 0);
  const int64_t axis = normalize_axis(cx.integer("axis", -1), x.rank());
  const Integers axes = axes_between(axis, cx.integer("opset") < 13 ? x.rank() : axis + 1);
  return quantized_result(cx, cx(softmax(cx.build, x, axes)), 3);
}

Results qlinear_concat(Context& cx) {
  const int64_t axis = normalize_axis(cx.integer("axis"), cx.input(2).rank());
  std::vector<Value> parts;
  for (int first = 2; first < cx.input_count(); first += 3) {
    parts.push_back(quantized_result(cx, real_input(cx, first), 0, first));
  }
  return cx(graph::Concat{axis}, parts);
}

Results qlinear_where(Context& cx) {
  return quantized_result(cx, real_input(cx, 1).where(cx.input(0), real_input(cx, 4)), 7, 1);
}

}  // namespace

std::vector<Operator> quantized_layer_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.QGemm", qgemm},
      {"com.microsoft.QLinearAdd", qlinear_binary<Fn::Add>},
      {"com.microsoft.QLinearConcat", qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", qlinear_leaky_relu},
      {"com.microsoft.QLinearMul", qlinear_binary<Fn::Mul>},
      {"com.microsoft.QLinearSigmoid", qlinear_sigmoid},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax},
      {"com.microsoft.QLinearWhere", qlinear_where},
  };
}

}  // namespace lissom::onnx
