#include "onnx/ops/block_weights.h"

#include <bit>
#include <cstring>

#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "graph/ops/unpack.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/quantized.h"

namespace lissom::onnx {
namespace {

enum Input : uint8_t { kCodes = 1, kScales, kZeros, kOrder };

Formula as_floats(Context& cx, const Blocks& blocks, DType to) {
  const int64_t count = blocks.count();
  const auto rows = [&](int input, int64_t length) {
    return cx(reshape(cx.build, cx.input(input), {blocks.columns, length}));
  };
  const Formula q =
      unpack_codes(cx, rows(kCodes, blocks.row_bytes()), 1, blocks.bits, blocks.depth);
  Quantization by = {rows(kScales, count), {}, 1, blocks.size};
  if (!cx.has_input(kZeros)) {
    Tensor middle(DType::U8, {1, count});
    for (int64_t i = 0; i < count; ++i) middle.set_int(i, 1 << (blocks.bits - 1));
    by.zero = cx(graph::Constant{middle});
  } else if (cx.input(kZeros).dtype() == DType::U8) {
    by.zero = unpack_codes(cx, rows(kZeros, blocks.zero_bytes()), 1, blocks.bits, count);
  } else {
    by.zero = rows(kZeros, count);
  }
  if (cx.has_input(kOrder)) {  // The block of each position, where they are not in order.
    const Value order = cx.input(kOrder);
    const Value block_of =
        slice(cx.build, reshape(cx.build, order, {order.type().count()}), 0, 0, blocks.depth);
    by = {cx(graph::Gather{1}, {by.scale, block_of}), cx(graph::Gather{1}, {by.zero, block_of})};
  }
  return transposed(cx, dequantize(cx, q, by, to));
}

// The input's elements, if it is a constant with a row of that length for each column.
std::optional<Tensor> constant_rows(Context& cx, int input, const Blocks& blocks, int64_t length) {
  const auto* constant = cx.input(input).made_by<graph::Constant>();
  if (constant == nullptr || constant->value.count() != blocks.columns * length) return {};
  return constant->value.reshaped({constant->value.count()});
}

// Lays element(column, row) out as `unpack` takes it.
template <class T, class Element>
Value in_strips(Context& cx, DType dtype, int64_t columns, int64_t rows, const Element& element) {
  constexpr int64_t kStrip = graph::Unpack::kStrip;
  Tensor strips(dtype, {divide_up(columns, kStrip), rows, kStrip});
  T* const to = reinterpret_cast<T*>(strips.mutable_data());
  for (int64_t column = 0; column < columns; ++column) {
    T* const first = to + column / kStrip * rows * kStrip + column % kStrip;
    for (int64_t row = 0; row < rows; ++row) first[row * kStrip] = element(column, row);
  }
  return cx(graph::Constant{strips});
}

// Kernels take 32 rows at a time, of which each 8 have one scale.
bool suits_kernels(const Blocks& blocks) {
  return (blocks.bits == 4 || blocks.bits == 8) && blocks.size >= 16 &&
         std::has_single_bit<uint64_t>(blocks.size) && blocks.depth > 0 && blocks.columns > 0 &&
         blocks.depth % 32 == 0;
}

Value as_codes(Context& cx, const Blocks& blocks) {
  if (!suits_kernels(blocks) || cx.has_input(kOrder)) return {};
  const int64_t count = blocks.count();
  const auto codes = constant_rows(cx, kCodes, blocks, blocks.row_bytes());
  const auto scales = constant_rows(cx, kScales, blocks, count);
  if (!codes || codes->dtype() != DType::U8 || !scales || !is_float(scales->dtype())) return {};
  std::optional<Tensor> zeros;
  if (cx.has_input(kZeros)) {
    zeros = constant_rows(cx, kZeros, blocks, blocks.zero_bytes());
    if (!zeros || zeros->dtype() != DType::U8) return {};
  }

  const auto word = [data = codes->data(), pitch = blocks.row_bytes()](int64_t column,
                                                                       int64_t row) {
    uint32_t bits = 0;
    std::memcpy(&bits, data + column * pitch + row * sizeof bits, sizeof bits);
    return bits;
  };
  const auto scale = [&](int64_t column, int64_t row) {
    return static_cast<float>(scales->get_float(column * count + row));
  };
  const auto zero = [&](int64_t column, int64_t row) {
    const int64_t byte = zeros->get_int(column * blocks.zero_bytes() + row * blocks.bits / 8);
    return static_cast<float>(byte >> row * blocks.bits % 8 & ((1 << blocks.bits) - 1));
  };
  std::vector<Value> operands = {
      in_strips<uint32_t>(cx, DType::U32, blocks.columns, blocks.depth * blocks.bits / 32, word),
      in_strips<float>(cx, DType::F32, blocks.columns, count, scale)};
  if (zeros) operands.push_back(in_strips<float>(cx, DType::F32, blocks.columns, count, zero));
  return cx(graph::Unpack{blocks.bits, blocks.size, blocks.columns}, std::move(operands));
}

}  // namespace

Formula block_weights(Context& cx, const Blocks& blocks, DType to) {
  const Value packed = is_half(to) || to == DType::F32 ? as_codes(cx, blocks) : Value();
  return packed ? cx(packed).to(to) : as_floats(cx, blocks, to);
}

}  // namespace lissom::onnx
