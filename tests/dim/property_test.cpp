// Random expressions, built both as Dims and with plain integers.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/str.h"
#include "dim/analysis.h"

namespace lissom {
namespace {

struct Sample {
  Dim dim;
  int64_t value;
};

class Generator {
 public:
  explicit Generator(int seed) : random_(seed) {
    for (const char* name : {"a", "b", "c"}) add_symbol(Dim::symbol(name), pick(0, 9));
    add_symbol(Dim::symbol("s", {-5, 5}), pick(-5, 5));
    add_symbol(Dim::index("lane", 4), pick(0, 3));
    for (const char* name : {"i", "j", "k"}) {
      const Sample extent = expression(pick(0, 1));
      if (extent.value > 0) add_symbol(Dim::index(name, extent.dim), pick(0, extent.value - 1));
    }
  }

  Sample expression(int64_t depth) {
    if (depth == 0) return leaf();
    const Sample x = expression(depth - 1);
    const Sample y = expression(pick(0, depth - 1));
    const auto quotient = [&] {
      return static_cast<int64_t>(
          std::floor(static_cast<double>(x.value) / static_cast<double>(y.value)));
    };
    switch (pick(0, 12)) {
      case 0: return {x.dim - y.dim, x.value - y.value};
      case 1:
      case 2: return {x.dim * y.dim, x.value * y.value};
      case 3:
      case 4: return y.value == 0 ? x : Sample{x.dim / y.dim, quotient()};
      case 5:
      case 6: return y.value == 0 ? x : Sample{x.dim % y.dim, x.value - quotient() * y.value};
      case 7: return {min(x.dim, y.dim), std::min(x.value, y.value)};
      case 8: return {max(x.dim, y.dim), std::max(x.value, y.value)};
      case 9: return {less(x.dim, y.dim), x.value < y.value ? 1 : 0};
      case 10: return {equal(x.dim, y.dim), x.value == y.value ? 1 : 0};
      default: return {x.dim + y.dim, x.value + y.value};
    }
  }

  Bindings values;

 private:
  int64_t pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  void add_symbol(const Dim& symbol, int64_t value) {
    values[symbol] = value;
    symbols_.push_back({symbol, value});
  }

  Sample leaf() {
    if (pick(0, 2) > 0) return symbols_[pick(0, std::ssize(symbols_) - 1)];
    const int64_t number = pick(0, 1) == 0 ? pick(-3, 6) : int64_t{1} << pick(1, 4);
    return {number, number};
  }

  std::mt19937 random_;
  std::vector<Sample> symbols_;
};

void check(const Sample& sample, const Bindings& values) {
  const auto& [dim, value] = sample;
  SCOPED_TRACE(to_string(dim));
  ASSERT_EQ(evaluate(dim, values), value);
  ASSERT_EQ(evaluate(recombine(dim), values), value);
  ASSERT_EQ(substitute(dim, values).constant(), value);
  ASSERT_LE(dim.range().min, value);
  ASSERT_GE(dim.range().max, value);
  ASSERT_TRUE(value >= 0 || !prove_nonnegative(dim));
  ASSERT_TRUE(value == 0 || value % known_factor(dim) == 0);
}

TEST(DimProperties, AgreeWithPlainIntegers) {
  for (int seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(str("seed {}", seed));
    Generator generator(seed);
    for (int i = 0; i < 16; ++i) check(generator.expression(1 + i % 4), generator.values);
  }
}

}  // namespace
}  // namespace lissom
