// Arithmetic, comparisons, logic and casts.
#include <limits>

#include "onnx/operators.h"
#include "onnx/ops/conversions.h"
#include "onnx/ops/strings.h"
#include "onnx/packed_bits.h"

namespace lissom::onnx {
namespace {

template <Fn function>
Results unary(Context& cx) {
  return cx.input(0)(function);
}

template <Fn function>
Results binary(Context& cx) {
  return cx.input(0)(function, cx.input(1));
}

template <Fn function>
Results swapped(Context& cx) {
  return cx.input(1)(function, cx.input(0));
}

template <Fn function>
Results variadic(Context& cx) {
  Formula result = cx.input(0);
  for (int i = 1; i < cx.input_count(); ++i) result = result(function, cx.input(i));
  return result;
}

Results mean(Context& cx) { return cx(variadic<Fn::Add>(cx).values[0]) / cx.input_count(); }

Results reciprocal(Context& cx) { return cx.input(0).like(1) / cx.input(0); }

Results pow(Context& cx) {
  const Formula base = cx.input(0);
  const Formula exponent = cx.input(1);
  const std::optional<Tensor> known = exponent.rank() <= base.rank() && exponent.type().count() == 1
                                          ? cx.try_constant(1)
                                          : std::nullopt;
  if (known && known->get_float(0) == 2) return base * base;
  if (known && known->get_float(0) == 3) return base * base * base;
  const DType dtype = is_float(base.dtype()) ? compute_type(base.dtype()) : DType::F64;
  return base.to(dtype)(Fn::Pow, exponent.to(dtype)).to(base.dtype());
}

Results mod(Context& cx) {
  const Formula divisor = cx.input(1);
  const Formula rest = cx.input(0)(Fn::Rem, divisor);
  if (cx.flag("fmod") || !is_signed(rest.dtype())) return rest;
  // The result takes the divisor's sign.
  const Formula differs =
      (rest > 0)(Fn::And, divisor < 0)(Fn::Or, (rest < 0)(Fn::And, divisor > 0));
  const Formula result = (rest + divisor).where(differs, rest);
  if (!is_float(rest.dtype())) return result;
  return rest.like(-0.0).where(divisor < 0, 0).where(rest(Fn::Equal, 0), result);
}

Results sign(Context& cx) {
  const Formula x = cx.input(0);
  const Formula positive = x.like(1).where(x > 0, x);
  return is_signed(x.dtype()) ? x.like(-1).where(x < 0, positive) : positive;
}

Results bit_shift(Context& cx) {
  const bool left = cx.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Formula x = cx.input(0);
  const Formula by = cx.input(1);
  // Hardware differs on shifts by the whole width or more.
  const double width = 8 * size_of(x.dtype());
  const Formula all_out = left || !is_signed(x.dtype()) ? x.like(0) : x(Fn::ShiftRight, width - 1);
  return x(left ? Fn::ShiftLeft : Fn::ShiftRight, by)
      .where((by < width)(Fn::And, by.like(0)(Fn::LessEqual, by)), all_out);
}

Results is_inf(Context& cx) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNever = std::numeric_limits<double>::quiet_NaN();
  const Formula x = decoded(cx, cx.input(0));
  if (!is_float(x.dtype())) fail("expected floats, got {}", x.type());
  const Formula positive = x(Fn::Equal, cx.flag("detect_positive", true) ? kInfinity : kNever);
  return positive(Fn::Or, x(Fn::Equal, cx.flag("detect_negative", true) ? -kInfinity : kNever));
}

Results where(Context& cx) { return cx.input(1).where(cx.input(0), cx.input(2)); }

Results clip(Context& cx) {
  Formula x = cx.input(0);
  if (cx.has("min")) x = x(Fn::Max, cx.real("min", 0));
  if (cx.has_input(1)) x = x(Fn::Max, cx.input(1));
  if (cx.has("max")) x = x(Fn::Min, cx.real("max", 0));
  if (cx.has_input(2)) x = x(Fn::Min, cx.input(2));
  return x;
}

Results cast_to(Context& cx, DType to) {
  using Mode = Narrowing::Mode;
  const std::string mode = cx.choice("round_mode", {"up", "down", "nearest"});
  const Narrowing narrowing = {cx.flag("saturate", true), mode == "up"     ? Mode::Up
                                                          : mode == "down" ? Mode::Down
                                                                           : Mode::Nearest};
  const Formula x = cx.input(0);
  if (x.dtype() == to) return x;
  if (to == DType::String) return cast_strings(cx, decoded(cx, x), to);
  if (x.dtype() != DType::String) return convert(cx, x, to, narrowing);
  return convert(cx, cx(cast_strings(cx, x, is_coded(to) ? DType::F64 : to)), to, narrowing);
}

Results bit_cast(Context& cx) {
  const Formula x = cx.input(0);
  const DType to = cx.dtype("to");
  if (bit_width(x.dtype()) != bit_width(to))
    fail("the bits of {} cannot be seen as {}", x.dtype(), to);
  return bitcast(cx, x, to);
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      {"Abs", unary<Fn::Abs>},
      {"Acos", unary<Fn::Acos>},
      {"Acosh", unary<Fn::Acosh>},
      {"Add", binary<Fn::Add>},
      {"And", binary<Fn::And>},
      {"Asin", unary<Fn::Asin>},
      {"Asinh", unary<Fn::Asinh>},
      {"Atan", unary<Fn::Atan>},
      {"Atanh", unary<Fn::Atanh>},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<Fn::And>},
      {"BitwiseNot", unary<Fn::Not>},
      {"BitwiseOr", binary<Fn::Or>},
      {"BitwiseXor", binary<Fn::Xor>},
      {"Cast", [](Context& cx) { return cast_to(cx, cx.dtype("to")); }},
      {"CastLike", [](Context& cx) { return cast_to(cx, cx.any_input(1).dtype()); }},
      {"Ceil", unary<Fn::Ceil>},
      {"Clip", clip},
      {"Cos", unary<Fn::Cos>},
      {"Cosh", unary<Fn::Cosh>},
      {"Div", binary<Fn::Div>},
      {"Equal", binary<Fn::Equal>},
      {"Erf", unary<Fn::Erf>},
      {"Exp", unary<Fn::Exp>},
      {"Expm1", unary<Fn::Expm1>},
      {"Floor", unary<Fn::Floor>},
      {"Greater", swapped<Fn::Less>},
      {"GreaterOrEqual", swapped<Fn::LessEqual>},
      {"IsInf", is_inf},
      {"IsNaN", [](Context& cx) -> Results { return decoded(cx, cx.input(0))(Fn::IsNan); }},
      {"Less", binary<Fn::Less>},
      {"LessOrEqual", binary<Fn::LessEqual>},
      {"Log", unary<Fn::Log>},
      {"Log1p", unary<Fn::Log1p>},
      {"Max", variadic<Fn::Max>},
      {"Mean", mean},
      {"Min", variadic<Fn::Min>},
      {"Mod", mod},
      {"Mul", binary<Fn::Mul>},
      {"Neg", unary<Fn::Neg>},
      {"Not", unary<Fn::Not>},
      {"Or", binary<Fn::Or>},
      {"Pow", pow},
      {"Reciprocal", reciprocal},
      {"Round", unary<Fn::Round>},
      {"Sigmoid", unary<Fn::Sigmoid>},
      {"Sign", sign},
      {"Sin", unary<Fn::Sin>},
      {"Sinh", unary<Fn::Sinh>},
      {"Sqrt", unary<Fn::Sqrt>},
      {"Sub", binary<Fn::Sub>},
      {"Sum", variadic<Fn::Add>},
      {"Tan", unary<Fn::Tan>},
      {"Tanh", unary<Fn::Tanh>},
      {"Where", where},
      {"Xor", binary<Fn::Xor>},
  };
}

}  // namespace lissom::onnx
