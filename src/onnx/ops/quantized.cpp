#include "onnx/ops/quantized.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "onnx/fold.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

// Smaller constants are left to the passes.
constexpr int64_t kFewestWeights = 4096;

// A scale or a zero point with one element for each of x.
Formula stretched(Context& cx, Formula parameter, Value x, const Quantization& by) {
  if (by.block_size != 1) {
    const Dim& size = x.shape()[by.block_axis];
    if (parameter.rank() != x.rank()) {
      fail("{} cannot describe the blocks of {}", parameter.type(), x.type());
    }
    const Dim& blocks = parameter.shape()[by.block_axis];
    cx.build.require(equal(blocks, ceil_div(size, by.block_size)),
                     "{} elements do not make {} blocks of {}", {size, blocks, by.block_size});
    parameter = repeat_each(cx, parameter, by.block_axis, by.block_size, size);
  }
  return cx(broadcast_to(cx.build, parameter, x.shape()));
}

std::optional<Tensor> fold_through_reshapes(Value value) {
  if (value.made_by<graph::Reshape>() == nullptr) return Folder().fold(value);
  const std::optional<Tensor> source = Folder().fold(value.operand(0));
  if (!source || !all_constant(value.shape())) return std::nullopt;
  return source->reshaped(constants_in(value.shape()));
}

std::span<float> floats_in(Tensor& tensor) {
  return {reinterpret_cast<float*>(tensor.mutable_data()), static_cast<size_t>(tensor.count())};
}

// What each code of a one-byte type stands for.
std::array<float, 256> values_of_codes(Context& cx, DType dtype) {
  Tensor codes(dtype, {256});
  for (int code = 0; code < 256; ++code) codes.set_int(code, code);
  const Value meaning = convert(cx, cx(graph::Constant{codes}), DType::F32);
  const Tensor known = Folder().fold(meaning).value_or(Tensor());
  std::array<float, 256> values{};
  ensure(known.bytes() == sizeof values, "the codes of {} do not fold", dtype);
  std::memcpy(values.data(), known.data(), sizeof values);
  return values;
}

Tensor as_floats(Context& cx, const Tensor& tensor) {
  const Tensor flat = tensor.reshaped({tensor.count()});
  Tensor result(DType::F32, tensor.shape());
  const std::span<float> floats = floats_in(result);
  if (size_of(flat.dtype()) == 1) {
    const std::array<float, 256> values = values_of_codes(cx, flat.dtype());
    std::transform(flat.data(), flat.data() + floats.size(), floats.begin(),
                   [&](std::byte code) { return values[std::to_integer<size_t>(code)]; });
  } else {
    for (int64_t i = 0; i < std::ssize(floats); ++i)
      floats[i] = static_cast<float>(flat.get_float(i));
  }
  return result;
}

Tensor from_floats(Tensor floats, DType to) {
  if (to == DType::F32) return floats;
  Tensor result(to, floats.shape());
  std::ranges::transform(floats_in(floats), reinterpret_cast<uint16_t*>(result.mutable_data()),
                         to == DType::F16 ? float_to_f16 : float_to_bf16);
  return result;
}

// Sets each weight to combine(itself, its element of the parameter).
template <class Combine>
void update(Tensor& weights, Tensor parameter, const Quantization& by, Combine combine) {
  const Integers& shape = weights.shape();
  Integers own = parameter.shape();
  own.insert(own.begin(), shape.size() - own.size(), 1);
  const Integers strides = dense_strides(own);
  // Two short tables of offsets stand for one as long as the weights.
  std::array<Integers, 2> offsets = {{{0}, {0}}};
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    Integers& table = offsets[std::ssize(offsets[0]) < 64 ? 0 : 1];
    const int64_t step = own[axis] == 1 ? 0 : strides[axis];
    const int64_t block = axis == by.block_axis ? by.block_size : 1;
    const size_t inner = table.size();
    for (int64_t i = 1; i < shape[axis]; ++i) {
      for (size_t j = 0; j < inner; ++j) table.push_back(table[j] + i / block * step);
    }
  }
  const std::span<const float> values = floats_in(parameter);
  auto weight = floats_in(weights).begin();
  for (const int64_t outer : offsets[1]) {
    for (const int64_t inner : offsets[0]) {
      *weight = combine(*weight, values[outer + inner]);
      ++weight;
    }
  }
}

// Null unless q is a large constant and its parameters are known. Their shapes must suit it.
Value work_out_weights(Context& cx, Value q, const Quantization& by, DType to) {
  const auto* constant = q.made_by<graph::Constant>();
  if (constant == nullptr || constant->value.count() <= kFewestWeights) return {};
  const auto zero = by.zero ? fold_through_reshapes(by.zero) : std::nullopt;
  const auto scale = by.scale ? fold_through_reshapes(by.scale) : std::nullopt;
  if ((by.zero && !zero) || (by.scale && !scale)) return {};
  Tensor weights = as_floats(cx, constant->value);
  if (zero) update(weights, as_floats(cx, *zero), by, std::minus());
  if (scale) update(weights, as_floats(cx, *scale), by, std::multiplies());
  return cx(graph::Constant{from_floats(std::move(weights), to)});
}

// Whether the graph's own Quantize and Dequantize can take such codes.
bool suits_primitives(DType codes, const Quantization& by) {
  return is_byte(codes) && by.block_size == 1 && (!by.zero || by.zero.dtype() == codes);
}

Formula apply_primitive(Context& cx, const graph::Op& op, Value x, const Quantization& by,
                        DType codes) {
  const Value zero = by.zero ? by.zero : scalar(cx.build, codes, 0);
  return cx(op, {x, stretched(cx, convert(cx, cx(by.scale), DType::F32), x, by),
                 stretched(cx, cx(zero), x, by)});
}

Formula subtract_zero(Context& cx, Formula q, const Quantization& by) {
  const bool is_whole = holds_integers(q.dtype()) && (!by.zero || holds_integers(by.zero.dtype()));
  const Formula x = convert(cx, q, is_whole ? DType::I32 : DType::F32);
  return by.zero ? x - stretched(cx, convert(cx, cx(by.zero), x.dtype()), q, by) : x;
}

// Of all elements, in two steps, so that the rows can go to different threads.
Formula maximum(Context& cx, Formula x) {
  if (x.rank() > 1) x = cx(reduce(cx.build, kernel::Reducer::Max, x, {x.rank() - 1}));
  const Value all = reduce(cx.build, kernel::Reducer::Max, x, axes_between(0, x.rank()));
  return cx(reshape(cx.build, all, {}));
}

// These two compare bits, which is several times as fast as passing NaNs on. As i32 the greatest
// positive number is the greatest, and as u32 the least negative one is.
Formula greatest_or_zero(Context& cx, Formula x) {
  return bitcast(cx, maximum(cx, bitcast(cx, x, DType::I32))(Fn::Max, 0), DType::F32);
}

Formula least_or_zero(Context& cx, Formula x) {
  return bitcast(cx, maximum(cx, bitcast(cx, x, DType::U32)), DType::F32)(Fn::Min, 0);
}

}  // namespace

Value optional_input(Context& cx, int index) {
  return cx.has_input(index) ? cx.input(index) : Value();
}

Formula repeat_each(Context& cx, Value x, int64_t axis, int64_t times, const Dim& count) {
  // One block that is far longer than the axis must not make the sizes overflow.
  if (count.is_constant()) times = std::clamp<int64_t>(count.value(), 1, times);
  return cx(slice(cx.build, repeated(cx, x, axis, times), axis, 0, count));
}

Formula centered(Context& cx, Formula q, Value zero) {
  return subtract_zero(cx, q, {.zero = zero});
}

Formula dequantize(Context& cx, Formula q, const Quantization& by, DType to) {
  if (!is_half(to) && to != DType::F32) fail("cannot dequantize to {}", to);
  if (to == DType::F32 && suits_primitives(q.dtype(), by)) {
    return apply_primitive(cx, graph::Dequantize{}, q, by, q.dtype());
  }
  const Formula scale = stretched(cx, convert(cx, cx(by.scale), DType::F32), q, by);
  const Formula x = subtract_zero(cx, q, by).to(DType::F32) * scale;
  const Value weights = work_out_weights(cx, q, by, to);
  return weights ? cx(weights) : x.to(to);
}

Formula quantize(Context& cx, Formula x, const Quantization& by, DType to, DType precision,
                 bool saturates) {
  const auto rounded = [&](Formula value) { return convert(cx, value, precision).widened(); };
  if (precision == DType::F32 && suits_primitives(to, by)) {
    return apply_primitive(cx, graph::Quantize{}, rounded(x), by, to);
  }
  const Formula steps = rounded(rounded(x) / stretched(cx, rounded(cx(by.scale)), x, by));
  const Value zero = by.zero ? stretched(cx, cx(by.zero), x, by) : Value();
  return round_and_shift(cx, steps, zero, to, saturates);
}

Formula round_and_shift(Context& cx, Formula steps, Value zero, DType to, bool saturates) {
  if (const Quantization by = {steps.like(1), zero};
      steps.dtype() == DType::F32 && suits_primitives(to, by)) {
    return apply_primitive(cx, graph::Quantize{}, steps, by, to);
  }
  const auto offset = [&] { return convert(cx, cx(zero), steps.dtype()); };
  if (!holds_integers(to)) {
    if (!is_coded(to)) fail("cannot quantize to {}", to);
    return convert(cx, zero ? steps + offset() : steps, to, {saturates});
  }
  const Formula x = zero ? steps(Fn::Round) + offset() : steps(Fn::Round);
  const Range range = range_of(to);
  const auto least = static_cast<double>(range.min);
  // A NaN gives the least. The greatest i32 is not an f32.
  const Formula raised = x.where(x > least, least).to(size_of(to) < 4 ? x.dtype() : DType::F64);
  return convert(cx, raised(Fn::Min, static_cast<double>(range.max)), to);
}

Quantized quantize_dynamically(Context& cx, Formula x) {
  if (x.dtype() != DType::F32) fail("expected f32, got {}", x.type());
  const Formula least = least_or_zero(cx, x);
  const Formula span = greatest_or_zero(cx, x) - least;
  const Formula scale = exact_quotient(span, span.like(255)).where(span > 0, 1);
  const Quantization by = {scale, round_and_shift(cx, -least / scale, {}, DType::U8)};
  return {quantize(cx, x, by, DType::U8), by};
}

Formula exact_quotient(Formula a, Formula b) {
  return (a.to(DType::F64) / b.to(DType::F64)).to(DType::F32);
}

}  // namespace lissom::onnx
