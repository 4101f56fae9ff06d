#include "interpret/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace lissom::interpret {
namespace {

using kernel::Function;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

Scalar truth(bool holds) { return {.integer = holds ? 1 : 0}; }

// C leaves a float outside the integer's range undefined; here it is at least the same every time.
int64_t truncate(double value, DType to) {
  constexpr double kLimit = 0x1p63;
  if (to == DType::U64 && value >= kLimit && value < 2 * kLimit) {
    return static_cast<int64_t>(static_cast<uint64_t>(value));
  }
  return std::abs(value) < kLimit ? static_cast<int64_t>(value) : INT64_MIN;
}

double compute_real(Function function, double a, double b, double c) {
  switch (function) {
    case Function::Neg: return -a;
    case Function::Abs: return std::abs(a);
    case Function::Floor: return std::floor(a);
    case Function::Ceil: return std::ceil(a);
    case Function::Round: return std::nearbyint(a);
    case Function::Sqrt: return std::sqrt(a);
    case Function::Rsqrt: return 1 / std::sqrt(a);
    case Function::Exp: return std::exp(a);
    case Function::Exp2: return std::exp2(a);
    case Function::Log: return std::log(a);
    case Function::Sin: return std::sin(a);
    case Function::Cos: return std::cos(a);
    case Function::Tanh: return std::tanh(a);
    case Function::Erf: return std::erf(a);
    case Function::Sigmoid: return 1 / (1 + std::exp(-a));
    case Function::Log1p: return std::log1p(a);
    case Function::Expm1: return std::expm1(a);
    case Function::Tan: return std::tan(a);
    case Function::Asin: return std::asin(a);
    case Function::Acos: return std::acos(a);
    case Function::Atan: return std::atan(a);
    case Function::Sinh: return std::sinh(a);
    case Function::Cosh: return std::cosh(a);
    case Function::Asinh: return std::asinh(a);
    case Function::Acosh: return std::acosh(a);
    case Function::Atanh: return std::atanh(a);
    case Function::Add: return a + b;
    case Function::Sub: return a - b;
    case Function::Mul: return a * b;
    case Function::Div: return a / b;
    case Function::Rem: return std::fmod(a, b);
    case Function::Pow: return std::pow(a, b);
    case Function::Min: return std::isunordered(a, b) ? kNan : std::min(a, b);
    case Function::Max: return std::isunordered(a, b) ? kNan : std::max(a, b);
    case Function::Fma: return std::fma(a, b, c);
    default: bug("{} of floats has no meaning", function);
  }
}

Scalar apply_to_floats(Function function, DType dtype, double a, double b, double c) {
  switch (function) {
    case Function::IsNan: return truth(std::isnan(a));
    case Function::Equal: return truth(a == b);
    case Function::Less: return truth(a < b);
    case Function::LessEqual: return truth(a <= b);
    default: return from_real(dtype, compute_real(function, a, b, c));
  }
}

// Holds every value of every integer type, and the quotient of any two.
using Wide = __int128;

Wide widen(Scalar value, DType dtype) {
  return dtype == DType::U64 ? Wide{static_cast<uint64_t>(value.integer)} : Wide{value.integer};
}

Wide wrapping_product(Wide a, Wide b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Wide compute_integer(Function function, DType dtype, Wide a, Wide b, Wide c) {
  const bool shifts_all_out = b < 0 || b >= Wide{8} * size_of(dtype);
  switch (function) {
    case Function::Neg: return -a;
    case Function::Abs: return a < 0 ? -a : a;
    case Function::Not: return dtype == DType::Bool ? 1 - a : ~a;
    case Function::Add: return a + b;
    case Function::Sub: return a - b;
    case Function::Mul: return wrapping_product(a, b);
    case Function::Div: return b == 0 ? 0 : a / b;
    case Function::Rem: return b == 0 ? 0 : a % b;
    case Function::Min: return std::min(a, b);
    case Function::Max: return std::max(a, b);
    case Function::And: return a & b;
    case Function::Or: return a | b;
    case Function::Xor: return a ^ b;
    case Function::ShiftLeft: return shifts_all_out ? 0 : a << b;
    case Function::ShiftRight: return a >> (shifts_all_out ? 64 : b);
    case Function::Equal: return a == b ? 1 : 0;
    case Function::Less: return a < b ? 1 : 0;
    case Function::LessEqual: return a <= b ? 1 : 0;
    case Function::Fma: return wrapping_product(a, b) + c;
    default: bug("{} of integers has no meaning", function);
  }
}

}  // namespace

Scalar from_real(DType dtype, double value) {
  switch (dtype) {
    case DType::F64: return {value};
    case DType::F32: return {static_cast<float>(value)};
    case DType::F16: return {f16_to_float(float_to_f16(static_cast<float>(value)))};
    case DType::BF16: return {bf16_to_float(float_to_bf16(static_cast<float>(value)))};
    case DType::Bool: return truth(value != 0);
    default: return from_integer(dtype, truncate(value, dtype));
  }
}

Scalar from_integer(DType dtype, int64_t value) {
  switch (dtype) {
    case DType::Bool: return truth(value != 0);
    case DType::I8: return {.integer = static_cast<int8_t>(value)};
    case DType::U8: return {.integer = static_cast<uint8_t>(value)};
    case DType::I16: return {.integer = static_cast<int16_t>(value)};
    case DType::U16: return {.integer = static_cast<uint16_t>(value)};
    case DType::I32: return {.integer = static_cast<int32_t>(value)};
    case DType::U32: return {.integer = static_cast<uint32_t>(value)};
    case DType::I64:
    case DType::U64: return {.integer = value};
    default: return from_real(dtype, static_cast<double>(value));
  }
}

Scalar value_of(const kernel::ExprNode& constant) { return {constant.real, constant.integer}; }

Scalar load(DType dtype, const std::byte* from) {
  switch (dtype) {
    case DType::F64: return {read<double>(from)};
    case DType::F32: return {read<float>(from)};
    case DType::F16: return {f16_to_float(read<uint16_t>(from))};
    case DType::BF16: return {bf16_to_float(read<uint16_t>(from))};
    default: {
      int64_t bits = 0;
      std::memcpy(&bits, from, size_of(dtype));  // The low bytes come first.
      return from_integer(dtype, bits);
    }
  }
}

void store(DType dtype, Scalar value, std::byte* to) {
  switch (dtype) {
    case DType::F64: return write(to, value.real);
    case DType::F32: return write(to, static_cast<float>(value.real));
    case DType::F16: return write(to, float_to_f16(static_cast<float>(value.real)));
    case DType::BF16: return write(to, float_to_bf16(static_cast<float>(value.real)));
    default: std::memcpy(to, &value.integer, size_of(dtype));
  }
}

Scalar cast(Scalar value, DType from, DType to) {
  if (is_float(from)) return from_real(to, value.real);
  if (is_float(to)) return from_real(to, static_cast<double>(widen(value, from)));
  return from_integer(to, value.integer);
}

Scalar apply(Function function, DType dtype, std::span<const Scalar> operands) {
  const Scalar a = operands[0];
  const Scalar b = operands.size() > 1 ? operands[1] : Scalar();
  const Scalar c = operands.size() > 2 ? operands[2] : Scalar();
  if (function == Function::Select) return a.integer != 0 ? b : c;
  if (is_float(dtype)) return apply_to_floats(function, dtype, a.real, b.real, c.real);
  const Wide result =
      compute_integer(function, dtype, widen(a, dtype), widen(b, dtype), widen(c, dtype));
  return from_integer(dtype, static_cast<int64_t>(result));
}

Scalar combine(kernel::Reducer reducer, DType dtype, Scalar a, Scalar b) {
  const std::array operands = {a, b};
  switch (reducer) {
    case kernel::Reducer::Product: return apply(Function::Mul, dtype, operands);
    case kernel::Reducer::Min: return apply(Function::Min, dtype, operands);
    case kernel::Reducer::Max: return apply(Function::Max, dtype, operands);
    default: return apply(Function::Add, dtype, operands);
  }
}

}  // namespace lissom::interpret
