// Codes that are packed into streams of bits, the low bits first.
#include <bit>
#include <numeric>

#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "onnx/operators.h"
#include "onnx/ops/gguf.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/quantized.h"
#include "onnx/packed_bits.h"

namespace lissom::onnx {
namespace {

// Sees pieces of `from` bits along an axis as one stream, and cuts that into `count` pieces of `to`
// bits. Zeros follow its end.
Formula recut(Context& cx, Formula pieces, int64_t axis, int from, int to, const Dim& count) {
  const DType dtype = to > 32 || from > 32 ? DType::U64 : DType::U32;
  const int most_pieces = (to + 2 * from - 1 - std::gcd(from, to)) / from;
  const Formula padded =
      extended(cx, pieces.to(dtype), axis, pieces.shape()[axis] + most_pieces - 1);
  const Formula start = cx(graph::Iota{count}) * to;
  const Formula skipped =
      cx(along_axis(cx.build, start(Fn::Rem, from), axis, pieces.rank())).to(dtype);
  const auto piece = [&](int i) { return cx(graph::Gather{axis}, {padded, start / from + i}); };
  Formula bits = piece(0)(Fn::ShiftRight, skipped);
  for (int i = 1; i < most_pieces; ++i) {
    bits = bits(Fn::Or, piece(i)(Fn::ShiftLeft, skipped.like(i * from) - skipped));
  }
  return bits(Fn::And, integer_scalar(cx, dtype, (uint64_t{1} << to) - 1));
}

int word_bits(DType dtype) {
  if (dtype != DType::U8 && dtype != DType::U32) fail("words must be u8 or u32, got {}", dtype);
  return bit_width(dtype);
}

// Each group of codes is the digits of one number, the lowest first.
struct Groups {
  explicit Groups(Context& cx) {
    if (cx.has("bits") == (cx.has("radix") || cx.has("group_size"))) {
      fail("expected either bits, or radix and group_size");
    }
    const int64_t bits = cx.integer("bits", 1);
    if (bits < 1 || bits > 8) fail("bits must lie between 1 and 8, got {}", bits);
    radix = cx.has("bits") ? 1 << bits : cx.integer("radix");
    size = cx.has("bits") ? 1 : positive(cx, "group_size");
    if (radix < 2 || radix > 256) fail("radix must lie between 2 and 256, got {}", radix);
    int64_t power = 1;
    for (int64_t i = 0; i < size; ++i) {
      powers.push_back(power);
      if (__builtin_mul_overflow(power, radix, &power)) {
        fail("{} digits of radix {} do not fit in 63 bits", size, radix);
      }
    }
    width = static_cast<int>(std::bit_width(static_cast<uint64_t>(power - 1)));
  }

  // The worth of each digit, along an axis.
  Formula worths(Context& cx, int64_t axis, int rank) const {
    const Tensor table = integer_vector(DType::U64, powers);
    return cx(along_axis(cx.build, cx(graph::Constant{table}), axis, rank));
  }

  int64_t radix;
  int64_t size;
  Integers powers;
  int width;  // In bits.
};

// The shape with two axes in place of one.
Shape split(Shape shape, int64_t axis, const Dim& outer, const Dim& inner) {
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return shape;
}

Results pack(Context& cx) {
  const Formula codes = cx.input(0);
  if (codes.dtype() != DType::U8) fail("codes must be u8, got {}", codes.type());
  const int64_t axis = normalize_axis(cx.integer("axis", -1), codes.rank());
  const DType to = cx.dtype("output_type", DType::U8);
  const Groups groups(cx);
  const Shape& shape = codes.shape();
  const Dim count = ceil_div(shape[axis], groups.size);
  const Value whole = extended(cx, codes, axis, count * groups.size);
  const Formula digits = cx(reshape(cx.build, whole, split(shape, axis, count, groups.size)));
  const Formula terms = digits.to(DType::U64) * groups.worths(cx, axis + 1, digits.rank());
  const Formula numbers = fold_axis(cx, kernel::Reducer::Sum, terms, axis + 1);
  const int bits = word_bits(to);
  return recut(cx, numbers, axis, groups.width, bits, ceil_div(count * groups.width, bits)).to(to);
}

Results unpack(Context& cx) {
  const Formula words = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", -1), words.rank());
  const Groups groups(cx);
  const Dim stated = cx.size(1);
  cx.build.require(less_equal(0, stated), "the count cannot be {}", {stated});
  const Dim count = max(stated, 0);
  const Dim numbers = ceil_div(count, groups.size);
  const int bits = word_bits(words.dtype());
  const Dim needed = ceil_div(numbers * groups.width, bits);
  cx.build.require(equal(words.shape()[axis], needed), "{} codes take {} words, got {}",
                   {count, needed, words.shape()[axis]});
  if (groups.size == 1) return unpack_codes(cx, words, axis, groups.width, count);

  const Formula values = recut(cx, words, axis, bits, groups.width, numbers).to(DType::U64);
  Shape shape = values.shape();
  const Formula column = unsqueezed(cx, values, axis + 1);
  const Formula digits = (column / groups.worths(cx, axis + 1, column.rank()))(
      Fn::Rem, static_cast<double>(groups.radix));
  shape[axis] *= groups.size;
  return slice(cx.build, reshape(cx.build, digits.to(DType::U8), shape), axis, 0, count);
}

Results dequantize_packed(Context& cx) {
  const Formula bytes = cx.input(0);
  if (bytes.dtype() != DType::U8 || bytes.rank() != 1) {
    fail("expected a vector of u8, got {}", bytes.type());
  }
  const DType to = cx.dtype("output_dtype", DType::F32);
  if (!is_float(to)) fail("cannot dequantize to {}", to);
  const auto sizes = cx.get<Integers>("shape");
  return decode_gguf(cx, bytes, cx.get<std::string>("format"), {sizes.begin(), sizes.end()}).to(to);
}

// The bytes of a constant matrix, or of a constant that is seen as one.
std::optional<Tensor> constant_rows(Value words) {
  const Value source = words.made_by<graph::Reshape>() != nullptr ? words.operand(0) : words;
  const auto* constant = source.made_by<graph::Constant>();
  if (constant == nullptr || words.dtype() != DType::U8 || words.rank() != 2 ||
      !all_constant(words.shape())) {
    return std::nullopt;
  }
  return constant->value.reshaped(constants_in(words.shape()));
}

}  // namespace

Formula unpack_codes(Context& cx, Formula words, int64_t axis, int bits, const Dim& count) {
  const int from = word_bits(words.dtype());
  cx.build.require(less_equal(count * bits, words.shape()[axis] * from),
                   "{} words cannot hold {} codes", {words.shape()[axis], count});
  const std::optional<Tensor> rows =
      axis == 1 && count.is_constant() ? constant_rows(words) : std::nullopt;
  if (!rows) return recut(cx, words, axis, from, bits, count).to(DType::U8);
  const int64_t length = count.value();
  Tensor codes(DType::U8, {rows->shape()[0], length});
  for (int64_t row = 0; row < rows->shape()[0]; ++row) {
    unpack_bits(rows->data() + row * rows->shape()[1], bits,
                {codes.mutable_data() + row * length, static_cast<size_t>(length)});
  }
  return cx(graph::Constant{codes});
}

std::vector<Operator> packing_operators() {
  return {{"DequantizePacked", dequantize_packed}, {"Pack", pack}, {"Unpack", unpack}};
}

}  // namespace lissom::onnx
