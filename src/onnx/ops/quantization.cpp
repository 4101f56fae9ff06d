// Operators that go between real numbers and quantised ones.
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/quantized.h"

namespace lissom::onnx {
namespace {

// Inputs 1 and 2, which describe all of x, each of its slices along an axis, or blocks of those.
Quantization scale_and_zero(Context& cx, Value x) {
  const int64_t axis = cx.integer("axis", 1);
  const int64_t block = cx.integer("block_size", 0);
  Quantization by = {cx.input(1), optional_input(cx, 2)};
  if (block != 0 && by.scale.type().count() != 1) {
    by.block_axis = normalize_axis(axis, x.rank());
    by.block_size = positive(cx, "block_size");
    return by;
  }
  // Where there is no such axis, a vector can only be one number.
  const bool has_axis = axis >= -x.rank() && axis < x.rank();
  for (Value* parameter : {&by.scale, &by.zero}) {
    if (!*parameter) continue;
    const Dim count = parameter->type().count();
    *parameter = count == 1 || (!has_axis && !count.is_constant())
                     ? reshape(cx.build, *parameter, {})
                     : along_axis(cx.build, *parameter, normalize_axis(axis, x.rank()), x.rank());
  }
  return by;
}

// An attribute that is a type, or 0 for none.
DType dtype_or(Context& cx, std::string_view name, DType otherwise) {
  return cx.integer(name, 0) != 0 ? cx.dtype(name) : otherwise;
}

Results quantize_linear(Context& cx) {
  const Formula x = cx.input(0);
  const Quantization by = scale_and_zero(cx, x);
  const DType to = dtype_or(cx, "output_dtype", by.zero ? by.zero.dtype() : DType::U8);
  if (by.zero && by.zero.dtype() != to) {
    fail("output_dtype is {}, but the zero point is {}", to, by.zero.type());
  }
  // Only from opset 23 is the division said to have the scale's precision.
  const bool follows_scale = cx.opset >= 23 && cx.node().domain.empty();
  const DType scale = by.scale.dtype();
  const DType precision = dtype_or(cx, "precision", follows_scale ? scale : DType::F32);
  const DType divides_in = is_float(precision)     ? precision
                           : is_integer(precision) ? DType::F64
                                                   : DType::F32;
  return quantize(cx, x, by, to, divides_in, cx.flag("saturate", true));
}

Results dequantize_linear(Context& cx) {
  const Formula q = cx.input(0);
  const Quantization by = scale_and_zero(cx, q);
  if (by.zero && by.zero.dtype() != q.dtype()) {
    fail("{} cannot have the zero point {}", q.type(), by.zero.type());
  }
  const DType scale = by.scale.dtype();
  return dequantize(cx, q, by, dtype_or(cx, "output_dtype", is_float(scale) ? scale : DType::F32));
}

Results dynamic_quantize_linear(Context& cx) {
  const auto [q, by] = quantize_dynamically(cx, cx.input(0));
  return std::vector<Value>{q, by.scale, by.zero};
}

// Bytes hold several codes along their last axis.
Formula unpack_rows(Context& cx, Value bytes, int bits, const std::optional<Dim>& count = {}) {
  if (bytes.rank() == 0) fail("expected rank 1 or more, got {}", bytes.type());
  const Dim all = bytes.shape().back() * (8 / bits);
  return unpack_codes(cx, cx(bytes), bytes.rank() - 1, bits, count.value_or(all));
}

// It gathers first, so that only the rows which are wanted become floats.
Results gather_block_quantized(Context& cx) {
  const Formula data = cx.input(0);
  const Formula indices = cx.input(1).to(DType::I64);
  const int64_t axis = normalize_axis(cx.integer("gather_axis", 0), data.rank());
  const int64_t blocked = normalize_axis(cx.integer("quantize_axis", 1), data.rank());
  const int64_t bits = cx.integer("bits", 4);
  const bool is_packed = data.dtype() == DType::U8;
  if (is_packed && bits != 2 && bits != 4 && bits != 8) fail("bits cannot be {}", bits);
  const bool shares_bytes = is_packed && bits < 8;
  if (shares_bytes && (axis == blocked || blocked != data.rank() - 1)) {
    fail("packed bytes must be quantized along their last axis, and gathered along another");
  }
  const int64_t stated = cx.integer("block_size", 128);
  if (stated < 0) fail("block_size cannot be {}", stated);
  const int64_t block = stated == 0 ? INT32_MAX : stated;  // 0 means one block.

  const Formula size = indices.like(data.shape()[axis]);
  const Formula places = (indices + size).where(indices < 0, indices);
  const auto gathered = [&](Value x, int64_t every) -> Value {
    if (x.rank() != data.rank()) fail("{} cannot describe {}", x.type(), data.type());
    const bool is_shared = x.shape()[axis] == 1;
    return cx(graph::Gather{axis},
              {x, is_shared ? places * 0 : places / static_cast<double>(every)});
  };
  const int64_t every = axis == blocked ? block : 1;
  Formula q = cx(graph::Gather{axis}, {data, indices});
  Quantization by = {gathered(cx.input(2), every)};
  if (cx.has_input(3)) by.zero = gathered(cx.input(3), every);
  if (axis != blocked) {
    by.block_axis = blocked < axis ? blocked : blocked + indices.rank() - 1;
    by.block_size = block;
  }
  if (shares_bytes) {
    q = unpack_rows(cx, q, static_cast<int>(bits));
    if (by.zero)
      by.zero = unpack_rows(cx, by.zero, static_cast<int>(bits), by.scale.shape().back());
  }
  if (is_packed && !by.zero)
    by.zero = broadcast_to(cx.build, q.like(1 << (bits - 1)), by.scale.shape());
  return dequantize(cx, q, by, by.scale.dtype());
}

}  // namespace

std::vector<Operator> quantization_operators() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace lissom::onnx
