#include "emit/llvm/arithmetic.h"

#include "base/error.h"

namespace lissom::emit::llvm {
namespace {

using kernel::Function;
using kernel::Type;
using Operands = std::vector<Value>;

Value call_by_lane(const Code& code, const std::string& name, int lanes, const Operands& operands) {
  return code.gather(lanes, [&](int lane) {
    Operands scalars;
    for (Value operand : operands) scalars.push_back(code.lane(operand, lane));
    return code.call_import(name, scalars);
  });
}

// The processor's own minimum and maximum pass on a NaN only in their second operand, which is
// enough when the first is a constant.
Value float_extreme(const Code& code, LLVMRealPredicate wins, Value a, Value b) {
  if (LLVMIsConstant(b) != 0) std::swap(a, b);
  Value best = code.select(code.compare(wins, a, b), a, b);
  return code.select(code.compare(LLVMRealUNO, a, a), a, best);
}

Value apply_to_floats(const Code& code, Function function, Type type, const Operands& operands) {
  Value a = operands.front();
  Value b = operands.back();
  const auto library = [&](std::string_view name, const Operands& arguments) {
    return call_by_lane(code, str("{}{}", name, type.dtype == DType::F32 ? "f" : ""), type.lanes,
                        arguments);
  };
  const auto reciprocal = [&](Value x) { return code.binary(LLVMFDiv, code.real(1, type), x); };
  switch (function) {
    case Function::Neg: return LLVMBuildFNeg(code.builder(), a, "");
    case Function::Abs: return code.intrinsic("llvm.fabs", operands);
    case Function::Floor: return code.intrinsic("llvm.floor", operands);
    case Function::Ceil: return code.intrinsic("llvm.ceil", operands);
    case Function::Round: return code.intrinsic("llvm.nearbyint", operands);
    case Function::Sqrt: return code.intrinsic("llvm.sqrt", operands);
    case Function::Rsqrt: return reciprocal(code.intrinsic("llvm.sqrt", operands));
    case Function::Exp:
    case Function::Exp2:
    case Function::Log:
    case Function::Sin:
    case Function::Cos:
    case Function::Tanh:
    case Function::Erf:
    case Function::Log1p:
    case Function::Expm1:
    case Function::Tan:
    case Function::Asin:
    case Function::Acos:
    case Function::Atan:
    case Function::Sinh:
    case Function::Cosh:
    case Function::Asinh:
    case Function::Acosh:
    case Function::Atanh: return library(to_string(function), operands);
    case Function::Sigmoid:
      return reciprocal(code.binary(LLVMFAdd, code.real(1, type),
                                    library("exp", {LLVMBuildFNeg(code.builder(), a, "")})));
    case Function::IsNan: return code.compare(LLVMRealUNO, a, a);
    case Function::Add: return code.binary(LLVMFAdd, a, b);
    case Function::Sub: return code.binary(LLVMFSub, a, b);
    case Function::Mul: return code.binary(LLVMFMul, a, b);
    case Function::Div: return code.binary(LLVMFDiv, a, b);
    case Function::Rem: return library("fmod", operands);
    case Function::Pow: return library("pow", operands);
    case Function::Min: return float_extreme(code, LLVMRealOLT, a, b);
    case Function::Max: return float_extreme(code, LLVMRealOGT, a, b);
    case Function::Equal: return code.compare(LLVMRealOEQ, a, b);
    case Function::Less: return code.compare(LLVMRealOLT, a, b);
    case Function::LessEqual: return code.compare(LLVMRealOLE, a, b);
    case Function::Fma: return code.intrinsic("llvm.fmuladd", operands);
    default: bug("{} does not take {}", function, type);
  }
}

// The processor traps on a zero divisor, and on the least integer divided by -1.
Value divide_integers(const Code& code, bool wants_quotient, Type type, Value a, Value b) {
  Value zero = code.integer(0, type);
  Value one = code.integer(1, type);
  Value by_zero = code.compare(LLVMIntEQ, b, zero);
  Value divisor = code.select(by_zero, one, b);
  if (!is_signed(type.dtype)) {
    return code.select(by_zero, zero,
                       code.binary(wants_quotient ? LLVMUDiv : LLVMURem, a, divisor));
  }
  Value by_minus_one = code.compare(LLVMIntEQ, b, code.integer(-1, type));
  divisor = code.select(by_minus_one, one, divisor);
  if (!wants_quotient) return code.binary(LLVMSRem, a, divisor);
  Value dividend = code.select(by_minus_one, code.binary(LLVMSub, zero, a), a);
  return code.select(by_zero, zero, code.binary(LLVMSDiv, dividend, divisor));
}

// A shift by the width or more shifts all bits out.
Value shift(const Code& code, LLVMOpcode opcode, Type type, Value a, Value count) {
  Value most = code.integer(8 * size_of(type.dtype) - 1, type);
  Value fits = code.compare(LLVMIntULE, count, most);
  if (opcode == LLVMAShr) return code.binary(opcode, a, code.select(fits, count, most));
  return code.select(fits, code.binary(opcode, a, count), code.integer(0, type));
}

Value apply_to_integers(const Code& code, Function function, Type type, const Operands& operands) {
  Value a = operands.front();
  Value b = operands.back();
  const bool has_sign = is_signed(type.dtype);
  const auto less = [&](Value x, Value y) {
    return code.compare(has_sign ? LLVMIntSLT : LLVMIntULT, x, y);
  };
  const auto negated = [&] { return LLVMBuildNeg(code.builder(), a, ""); };
  switch (function) {
    case Function::Neg: return negated();
    case Function::Abs: return code.select(less(a, code.integer(0, type)), negated(), a);
    case Function::Not: return LLVMBuildNot(code.builder(), a, "");
    case Function::Add: return code.binary(LLVMAdd, a, b);
    case Function::Sub: return code.binary(LLVMSub, a, b);
    case Function::Mul: return code.binary(LLVMMul, a, b);
    case Function::Div: return divide_integers(code, true, type, a, b);
    case Function::Rem: return divide_integers(code, false, type, a, b);
    case Function::Min: return code.select(less(a, b), a, b);
    case Function::Max: return code.select(less(a, b), b, a);
    case Function::And: return code.binary(LLVMAnd, a, b);
    case Function::Or: return code.binary(LLVMOr, a, b);
    case Function::Xor: return code.binary(LLVMXor, a, b);
    case Function::ShiftLeft: return shift(code, LLVMShl, type, a, b);
    case Function::ShiftRight: return shift(code, has_sign ? LLVMAShr : LLVMLShr, type, a, b);
    case Function::Equal: return code.compare(LLVMIntEQ, a, b);
    case Function::Less: return less(a, b);
    case Function::LessEqual: return code.compare(has_sign ? LLVMIntSLE : LLVMIntULE, a, b);
    case Function::Fma: return code.binary(LLVMAdd, code.binary(LLVMMul, a, operands[1]), b);
    default: bug("{} does not take {}", function, type);
  }
}

Value widen_half(const Code& code, Value value, Type from) {
  LLVMTypeRef f32 = code.type({DType::F32, from.lanes});
  if (from.dtype == DType::F16) {
    return code.convert(LLVMFPExt, code.convert(LLVMBitCast, value, code.half_type(from.lanes)),
                        f32);
  }
  const Type u32 = {DType::U32, from.lanes};
  Value bits = code.convert(LLVMZExt, value, code.type(u32));
  return code.convert(LLVMBitCast, code.binary(LLVMShl, bits, code.integer(16, u32)), f32);
}

Value narrow_to_half(const Code& code, Value value, Type to) {
  if (to.dtype == DType::F16) {
    return code.convert(LLVMBitCast, code.convert(LLVMFPTrunc, value, code.half_type(to.lanes)),
                        code.type(to));
  }
  const Type u32 = {DType::U32, to.lanes};
  const auto with = [&](LLVMOpcode opcode, Value x, int64_t number) {
    return code.binary(opcode, x, code.integer(number, u32));
  };
  Value bits = code.convert(LLVMBitCast, value, code.type(u32));
  Value upper = with(LLVMLShr, bits, 16);
  Value to_even = with(LLVMAdd, with(LLVMAnd, upper, 1), 0x7fff);
  Value rounded = with(LLVMLShr, code.binary(LLVMAdd, bits, to_even), 16);
  Value quiet_nan = with(LLVMOr, upper, 0x40);
  return code.convert(LLVMTrunc,
                      code.select(code.compare(LLVMRealUNO, value, value), quiet_nan, rounded),
                      code.type(to));
}

// The operand, if the value is the result of a Round.
Value before_rounding(Value value) {
  constexpr std::string_view kRound = "llvm.nearbyint";
  const bool is_rounded = LLVMIsAIntrinsicInst(value) != nullptr &&
                          LLVMGetIntrinsicID(LLVMGetCalledValue(value)) ==
                              LLVMLookupIntrinsicID(kRound.data(), kRound.size());
  return is_rounded ? LLVMGetOperand(value, 0) : nullptr;
}

}  // namespace

Value apply(const Code& code, Function function, Type type, const Operands& operands) {
  if (function == Function::Select) return code.select(operands[0], operands[1], operands[2]);
  return is_float(type.dtype) ? apply_to_floats(code, function, type, operands)
                              : apply_to_integers(code, function, type, operands);
}

Value cast(const Code& code, Value value, Type from, DType to) {
  if (from.dtype == to) return value;
  if (is_half(from.dtype)) {
    return cast(code, widen_half(code, value, from), {DType::F32, from.lanes}, to);
  }
  if (is_half(to)) {
    return narrow_to_half(code, cast(code, value, from, DType::F32), {to, from.lanes});
  }
  if (to == DType::Bool) {
    return is_float(from.dtype) ? code.compare(LLVMRealUNE, value, code.real(0, from))
                                : code.compare(LLVMIntNE, value, code.integer(0, from));
  }
  LLVMTypeRef type = code.type({to, from.lanes});
  if (!is_float(from.dtype)) {
    const bool has_sign = is_signed(from.dtype);
    if (is_float(to)) return code.convert(has_sign ? LLVMSIToFP : LLVMUIToFP, value, type);
    return LLVMBuildIntCast2(code.builder(), value, type, static_cast<LLVMBool>(has_sign), "");
  }
  if (is_float(to)) return LLVMBuildFPCast(code.builder(), value, type, "");
  if (Value real = before_rounding(value); real && from.dtype == DType::F32 && to == DType::I32) {
    return code.intrinsic("llvm.lrint", {real}, {type, LLVMTypeOf(real)});
  }
  // Narrow integers wrap around, as they do in C on this processor. A float that fits no integer
  // gives some value, and is not undefined.
  const Type whole = {size_of(to) < 4    ? DType::I32
                      : to == DType::U32 ? DType::I64
                                         : to,
                      from.lanes};
  Value rounded =
      code.convert(is_signed(whole.dtype) ? LLVMFPToSI : LLVMFPToUI, value, code.type(whole));
  return cast(code, LLVMBuildFreeze(code.builder(), rounded, ""), whole, to);
}

}  // namespace lissom::emit::llvm
