#include "graph/ops/quantization.h"

#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

using kernel::Expr;
using Fn = kernel::Function;

// Gives the type of the codes.
DType expect_scale_and_zero(TypeContext& cx) {
  expect_operands(cx, 3);
  const Type& scale = cx.operand(1);
  const Type& zero = cx.operand(2);
  if (scale.dtype != DType::F32) fail("the scale must be f32, got {}", scale.dtype);
  if (!is_byte(zero.dtype)) fail("the zero point must be u8 or i8, got {}", zero.dtype);
  require_equal(cx, cx.operand(0).shape, scale.shape, "the sizes of the operands");
  require_equal(cx, cx.operand(0).shape, zero.shape, "the sizes of the operands");
  return zero.dtype;
}

}  // namespace

Type Quantize::infer(TypeContext& cx) const {
  const DType codes = expect_scale_and_zero(cx);
  if (cx.operand(0).dtype != DType::F32) fail("expected f32, got {}", cx.operand(0).dtype);
  return {codes, cx.operand(0).shape};
}

// Clamping comes first, so that a CPU can round and convert in one instruction.
Expr Quantize::element(Operands& in, const Shape& at) const {
  const DType codes = in.result().dtype;
  const Expr zero = cast(in.read(2, at), DType::I32);
  const auto steps_to = [&](int code) {
    return cast(kernel::integer({DType::I32}, code) - zero, DType::F32);
  };
  const Expr least = steps_to(is_signed(codes) ? INT8_MIN : 0);
  const Expr most = steps_to(is_signed(codes) ? INT8_MAX : UINT8_MAX);
  Expr steps = in.read(0, at) / in.read(1, at);
  steps = select(apply(Fn::Less, {least, steps}), steps, least);
  steps = select(apply(Fn::Less, {steps, most}), steps, most);
  return cast(cast(apply(Fn::Round, {steps}), DType::I32) + zero, codes);
}

Type Dequantize::infer(TypeContext& cx) const {
  const DType codes = expect_scale_and_zero(cx);
  if (cx.operand(0).dtype != codes) fail("expected {}, got {}", codes, cx.operand(0).dtype);
  return {DType::F32, cx.operand(0).shape};
}

Expr Dequantize::element(Operands& in, const Shape& at) const {
  const Expr steps = cast(in.read(0, at), DType::I32) - cast(in.read(2, at), DType::I32);
  return cast(steps, DType::F32) * in.read(1, at);
}

}  // namespace lissom::graph
