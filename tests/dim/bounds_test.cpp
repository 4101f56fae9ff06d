#include <gtest/gtest.h>

#include <random>

#include "dim/analysis.h"
#include "dim/bounds.h"

namespace lissom {
namespace {

class BoundsOf : public testing::Test {
 protected:
  Dim random_dim(int depth) {
    const auto leaf = [&] { return Shape{x_, n_, static_cast<int64_t>(random_() % 9) - 3}; };
    if (depth == 0) return leaf()[random_() % 3];
    const Dim a = random_dim(depth - 1);
    const Dim b = random_dim(depth - 1);
    const Dim divisor = random_() % 2 == 0 ? max(b, 1) : min(b, -1);
    return Shape{a + b,     a - b,     a * b,      a / divisor, a % divisor,
                 min(a, b), max(a, b), less(a, b), equal(a, b)}[random_() % 9];
  }

  const Dim x_ = Dim::symbol("x");
  const Dim n_ = Dim::symbol("n");
  std::mt19937 random_;  // NOLINT(*-random-generator-seed): a failure must come back.
};

TEST_F(BoundsOf, HoldForRandomFormulas) {
  for (int i = 0; i < 500; ++i) {
    const Dim dim = random_dim(3);
    const Bounds bounds = bounds_of(dim, x_, {0, n_});
    for (const int64_t n : {0, 1, 7}) {
      for (int64_t x = 0; x <= n; ++x) {
        const int64_t value = evaluate(dim, {{x_, x}, {n_, n}});
        ASSERT_LE(evaluate(bounds.least, {{n_, n}}), value) << to_string(dim);
        ASSERT_GE(evaluate(bounds.most, {{n_, n}}), value) << to_string(dim);
      }
    }
  }
}

TEST_F(BoundsOf, AreReachedByWhatOnlyGrows) {
  const Dim tiles = n_ * ceil_div(x_ + n_, 16);
  EXPECT_TRUE(bounds_of(tiles, x_, {0, 100}).most == substitute(tiles, {{x_, 100}}));
}

}  // namespace
}  // namespace lissom
