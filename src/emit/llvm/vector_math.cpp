#include "emit/llvm/vector_math.h"

#include <array>
#include <numbers>

namespace lissom::emit::llvm {
namespace {

using kernel::Expr;
using kernel::Function;

// Fits of least relative error, highest power first.
// exp(r) for r in [0, ln 2]:
constexpr std::array kExp = {0.0116693797, 0.0390626267, 0.167554915, 0.499870837, 1.00000596, 1.0};
// r / tanh(r / 2) for |r| <= ln 2 / 2, as a polynomial in r * r:
constexpr std::array kCoth = {-0.00276679575, 0.166666247, 2.0};
// erf(x) / x and tanh(x) / x, as ratios of polynomials in x * x:
constexpr std::array kErfAbove = {2.06646519e-06, 0.000285062939, 0.00373838353,
                                  0.0526681989,   0.189667717,    1.12837911};
constexpr std::array kErfBelow = {3.82699764e-05, 0.00115738506, 0.0149143524,
                                  0.113819323,    0.501421392,   1.0};
constexpr std::array kTanhAbove = {1.3962052e-08, 2.10437411e-05, 0.00352193741, 0.134032145, 1.0};
constexpr std::array kTanhBelow = {8.02388229e-07, 0.000332875497, 0.0259772204, 0.467365384, 1.0};
// Each ratio has passed 1 here, and so has the function once it is rounded.
constexpr double kErfLimit = 4.25;
constexpr double kTanhLimit = 10;

constexpr int kExponentBias = 127;
constexpr int kMantissaBits = 23;

Expr like(const Expr& x, double value) { return kernel::constant(x.type(), value); }

Expr clamp(const Expr& x, double low, double high) {
  return kernel::apply(Function::Min,
                       {kernel::apply(Function::Max, {x, like(x, low)}), like(x, high)});
}

Expr polynomial(const Expr& x, std::span<const double> coefficients) {
  Expr sum = like(x, coefficients[0]);
  for (const double next : coefficients.subspan(1)) sum = fma(sum, x, like(x, next));
  return sum;
}

// The float whose exponent field holds the integer's lowest bits.
Expr as_exponent(const Expr& biased) {
  const Expr shift = kernel::integer(biased.type(), kMantissaBits);
  return kernel::bitcast(kernel::apply(Function::ShiftLeft, {biased, shift}),
                         {DType::F32, biased.type().lanes});
}

// 2^n and n, where n + kExponentBias is `biased` rounded down and lies in [0, 255]. The ends of
// that range are the bit patterns of zero and infinity, so underflow and overflow need no test.
std::pair<Expr, Expr> power_of_two(const Expr& biased) {
  const Expr exponent = kernel::cast(biased, DType::I32);
  return {as_exponent(exponent), kernel::cast(exponent, DType::F32) - like(biased, kExponentBias)};
}

// x + sign * n * ln 2. The first part of the logarithm has so few bits that its product is exact.
Expr add_ln2_times(const Expr& n, double sign, const Expr& x) {
  constexpr double kHigh = 0.693359375;
  constexpr double kLow = std::numbers::ln2 - kHigh;
  return fma(n, like(x, sign * kLow), fma(n, like(x, sign * kHigh), x));
}

Expr exponential(const Expr& argument) {
  const Expr x = clamp(argument, -88, 89);
  const auto [scale, n] =
      power_of_two(fma(x, like(x, std::numbers::log2e), like(x, kExponentBias)));
  return polynomial(add_ln2_times(n, -1, x), kExp) * scale;
}

Expr binary_exponential(const Expr& argument) {
  const Expr x = clamp(argument, -kExponentBias, kExponentBias + 1);
  const auto [scale, n] = power_of_two(x + like(x, kExponentBias));
  return polynomial((x - n) * like(x, std::numbers::ln2), kExp) * scale;
}

// With exp(-x) = 2^n exp(-r) and exp(-r) = (c - r) / (c + r), one division serves both that ratio
// and the sigmoid's own. This is the activation of whole networks, so each instruction counts.
Expr sigmoid(const Expr& argument) {
  // Adding this rounds to an integer, and leaves it biased in the lowest bits.
  constexpr double kRounder = 0x1.8p23 + kExponentBias;
  const Expr x = clamp(argument, -88.5, 88);
  const Expr rounded = fma(x, like(x, -std::numbers::log2e), like(x, kRounder));
  const Expr r = add_ln2_times(rounded - like(x, kRounder), 1, x);
  const Expr c = polynomial(r * r, kCoth);
  const Expr scale = as_exponent(kernel::bitcast(rounded, {DType::I32, x.type().lanes}));
  const Expr above = c + r;
  return above / fma(scale, c - r, above);
}

// An odd function that rises to 1.
Expr saturating(const Expr& argument, double limit, std::span<const double> above,
                std::span<const double> below) {
  const Expr x = clamp(argument, -limit, limit);
  const Expr square = x * x;
  return clamp(x * polynomial(square, above) / polynomial(square, below), -1, 1);
}

}  // namespace

Expr expand(Function function, const Expr& x) {
  if (x.type().dtype != DType::F32) return {};
  switch (function) {
    case Function::Exp: return exponential(x);
    case Function::Exp2: return binary_exponential(x);
    case Function::Sigmoid: return sigmoid(x);
    case Function::Tanh: return saturating(x, kTanhLimit, kTanhAbove, kTanhBelow);
    case Function::Erf: return saturating(x, kErfLimit, kErfAbove, kErfBelow);
    default: return {};
  }
}

}  // namespace lissom::emit::llvm
