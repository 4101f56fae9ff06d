#include "onnx/ops/conversions.h"

#include <cmath>
#include <limits>

#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "onnx/packed_bits.h"

namespace lissom::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Specials : uint8_t {
  None,
  Nan,          // The greatest magnitude is NaN.
  Ieee,         // The greatest exponent is for infinity and NaN.
  UnsignedNan,  // The code of -0 is NaN.
};

// A sign bit, an exponent and a mantissa. A magnitude is a code without its sign.
struct SmallFloat {
  int mantissa;
  int bias;
  int greatest;  // The magnitude of the greatest finite number. The next stands for an overflow.
  Specials specials;
};

SmallFloat small_float(DType dtype) {
  switch (dtype) {
    case DType::F8E4M3FN: return {3, 7, 0x7e, Specials::Nan};
    case DType::F8E4M3FNUZ: return {3, 8, 0x7f, Specials::UnsignedNan};
    case DType::F8E5M2: return {2, 15, 0x7b, Specials::Ieee};
    case DType::F8E5M2FNUZ: return {2, 16, 0x7f, Specials::UnsignedNan};
    case DType::F6E2M3: return {3, 1, 0x1f, Specials::None};
    case DType::F6E3M2: return {2, 3, 0x1f, Specials::None};
    case DType::F4E2M1: return {1, 1, 0x7, Specials::None};
    default: fail("expected numbers, got {}", dtype);
  }
}

struct WideFloat {
  DType bits;
  int mantissa;
  int bias;
};
constexpr WideFloat kSingle = {DType::I32, 23, 127};
constexpr WideFloat kDouble = {DType::I64, 52, 1023};

double power_of_two(int exponent) { return std::ldexp(1, exponent); }
int sign_bit(DType dtype) { return 1 << (bit_width(dtype) - 1); }

Formula decode_float(Context& cx, Formula code, DType from) {
  const SmallFloat format = small_float(from);
  const Formula magnitude = code(Fn::And, sign_bit(from) - 1);
  const Formula normal = magnitude(Fn::ShiftLeft, kSingle.mantissa - format.mantissa) +
                         ((kSingle.bias - format.bias) << kSingle.mantissa);
  const Formula subnormal =
      magnitude.to(DType::F32) * power_of_two(1 - format.bias - format.mantissa);
  Formula x = subnormal.where(magnitude < (1 << format.mantissa), bitcast(cx, normal, DType::F32));
  switch (format.specials) {
    case Specials::None: break;
    case Specials::Nan: x = x.like(kNan).where(magnitude > format.greatest, x); break;
    case Specials::UnsignedNan: x = x.like(kNan).where(code(Fn::Equal, sign_bit(from)), x); break;
    case Specials::Ieee:
      x = x.like(kInfinity)
              .where(magnitude(Fn::Equal, format.greatest + 1), kNan)
              .where(magnitude > format.greatest, x);
  }
  return x * cx(scalar(cx.build, DType::F32, -1)).where(code(Fn::And, sign_bit(from)) > 0, 1);
}

// The magnitude of the nearest number, as if the exponent had no upper bound.
Formula nearest_magnitude(Context& cx, Formula size, const SmallFloat& format) {
  const WideFloat wide = size.dtype() == DType::F64 ? kDouble : kSingle;
  const int dropped = wide.mantissa - format.mantissa;
  const Formula bits = bitcast(cx, size, wide.bits);
  const Formula to_even =
      bits(Fn::ShiftRight, dropped)(Fn::And, 1) + (power_of_two(dropped - 1) - 1);
  const Formula normal =
      (bits + to_even)(Fn::ShiftRight, dropped) - ((wide.bias - format.bias) << format.mantissa);
  const Formula subnormal = (size * power_of_two(format.bias - 1 + format.mantissa))(Fn::Round);
  return subnormal.to(DType::I32)
      .where(size < power_of_two(1 - format.bias), normal.to(DType::I32));
}

Formula encode_float(Context& cx, Formula x, DType to, bool saturates) {
  const SmallFloat format = small_float(to);
  if (x.dtype() != DType::F64) x = x.to(DType::F32);
  const bool overflows = !saturates && format.specials != Specials::None;
  const Formula magnitude =
      nearest_magnitude(cx, x(Fn::Abs), format)(Fn::Min, format.greatest + (overflows ? 1 : 0));
  Formula is_negative = bitcast(cx, x, (x.dtype() == DType::F64 ? kDouble : kSingle).bits) < 0;
  if (format.specials == Specials::UnsignedNan) is_negative = is_negative(Fn::And, magnitude > 0);
  const Formula sign = magnitude.like(sign_bit(to)).where(is_negative, 0);
  // A type without a NaN gives -0 for it.
  Formula nan = sign.like(sign_bit(to));
  if (format.specials == Specials::Nan) nan = sign(Fn::Or, 0x7f);
  if (format.specials == Specials::Ieee) nan = sign(Fn::Or, 0x7e);
  return nan.where(x(Fn::IsNan), magnitude(Fn::Or, sign));
}

// An f8e8m0 is the exponent of an f32, but that 0 is one more power of two and 255 is NaN.
constexpr int kExponentOfNan = 255;

Formula decode_exponent(Context& cx, Formula code) {
  const Formula bits = code(Fn::ShiftLeft, kSingle.mantissa)(Fn::Max, 1 << (kSingle.mantissa - 1));
  return bitcast(cx, bits, DType::F32).where(code < kExponentOfNan, kNan);
}

Formula encode_exponent(Context& cx, Formula x, Narrowing narrowing) {
  // In f64 the least of these powers is a normal number.
  const Formula size = x.to(DType::F64)(Fn::Abs);
  const Formula held = size.clamp(power_of_two(-kSingle.bias), power_of_two(kSingle.bias));
  const double unit = power_of_two(kDouble.mantissa);
  const double carry = narrowing.mode == Narrowing::Mode::Up        ? unit - 1
                       : narrowing.mode == Narrowing::Mode::Nearest ? unit / 2
                                                                    : 0;
  const Formula exponent =
      (bitcast(cx, held, kDouble.bits) + carry)(Fn::ShiftRight, kDouble.mantissa);
  const Formula fits = narrowing.saturates ? size(Fn::IsNan)(Fn::Not) : size(Fn::Equal, held);
  return (exponent - (kDouble.bias - kSingle.bias)).where(fits, kExponentOfNan);
}

Formula decode_integer(Formula code, DType from) {
  const Range range = range_of(from);
  const auto least = static_cast<double>(range.min);
  return (code - least)(Fn::And, static_cast<double>(range.max - range.min)) + least;
}

Formula encode_integer(Formula x, DType to) {
  if (is_float(x.dtype())) {
    // ONNX leaves a float that is out of range undefined. It gives 0, as in ml_dtypes.
    const Range range = range_of(to);
    const Formula whole = x(Fn::Round);
    const Formula held =
        whole.clamp(static_cast<double>(range.min), static_cast<double>(range.max));
    x = whole.where(whole(Fn::Equal, held), 0);
  }
  return x.to(DType::I32)(Fn::And, (1 << bit_width(to)) - 1);
}

}  // namespace

Formula bitcast(Context& cx, Value x, DType to) {
  return x.dtype() == to ? cx(x) : cx(graph::Bitcast{to}, {x});
}

Formula integer_scalar(Context& cx, DType dtype, uint64_t bits) {
  Tensor tensor(dtype, {});
  tensor.set_int(0, static_cast<int64_t>(bits));
  return cx(graph::Constant{tensor});
}

bool holds_integers(DType dtype) {
  return is_integer(dtype) || dtype == DType::I4 || dtype == DType::U4 || dtype == DType::I2 ||
         dtype == DType::U2;
}

Range range_of(DType dtype) {
  if (!holds_integers(dtype) || size_of(dtype) > 4) {
    fail("expected integers of at most 32 bits, got {}", dtype);
  }
  const int64_t count = int64_t{1} << bit_width(dtype);
  const bool has_sign = is_signed(dtype) || dtype == DType::I4 || dtype == DType::I2;
  return has_sign ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Formula decoded(Context& cx, Formula x) {
  const DType from = x.dtype();
  if (!is_coded(from)) return x;
  if (from == DType::String) fail("expected numbers, got {}", x.type());
  const Formula code = bitcast(cx, x, DType::U8).to(DType::I32);
  if (holds_integers(from)) return decode_integer(code, from);
  return from == DType::F8E8M0 ? decode_exponent(cx, code) : decode_float(cx, code, from);
}

Formula convert(Context& cx, Formula x, DType to, Narrowing narrowing) {
  if (x.dtype() == to) return x;
  x = decoded(cx, x);
  if (!is_coded(to)) return x.to(to);
  const Formula code = holds_integers(to)    ? encode_integer(x, to)
                       : to == DType::F8E8M0 ? encode_exponent(cx, x, narrowing)
                                             : encode_float(cx, x, to, narrowing.saturates);
  return bitcast(cx, code.to(DType::U8), to);
}

}  // namespace lissom::onnx
