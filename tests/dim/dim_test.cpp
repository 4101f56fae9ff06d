// The simplifications that the rest of the compiler relies on.
#include <gtest/gtest.h>

#include "base/error.h"
#include "dim/analysis.h"

namespace lissom {
namespace {

class Dims : public testing::Test {
 protected:
  Dim n = Dim::symbol("n");
  Dim h = Dim::symbol("h");
  Dim w = Dim::symbol("w");
};

TEST_F(Dims, EqualPolynomialsHaveOneForm) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(h * w - w * h, 0);
  EXPECT_EQ((h - 1) / 2 + 1, (h + 1) / 2);
}

TEST_F(Dims, PrintsAsTheLanguageSpells) {
  EXPECT_EQ(to_string(2 * n + (h + 1) / 2), "2*n + (h + 1)//2");
  EXPECT_EQ(to_string(-(h / 2) - 3), "-(h//2) - 3");
  EXPECT_EQ(to_string(min(n, 512)), "min(n, 512)");
  EXPECT_EQ(to_string(less(h, w)), "(h < w)");
}

TEST_F(Dims, StridedLayersDoNotNest) {
  Dim size = h;
  for (int layer = 0; layer < 5; ++layer) size = (size + 2 - 3) / 2 + 1;
  EXPECT_EQ(size, (h + 31) / 32);
}

TEST_F(Dims, ReshapeInfersASize) {
  EXPECT_EQ(n * h * 768 / (n * h * 64), 12);
  EXPECT_EQ(n * (h + 1) / (h + 1), n);
}

TEST_F(Dims, IndicesSurviveARoundTripThroughAPosition) {
  const Shape shape = {n, h, w + 1, 8};
  Shape indices;
  for (const Dim& size : shape) indices.push_back(Dim::index(str("i{}", indices.size()), size));
  EXPECT_EQ(delinearize(linearize(indices, shape), shape), indices);
  const Dim position = Dim::index("p", product(shape));
  EXPECT_EQ(linearize(delinearize(position, shape), shape), position);
}

TEST_F(Dims, LanesStayContiguousThroughASplit) {
  const Dim lane = Dim::index("lane", 8);
  const Dim column = Dim::index("vector", 96) * 8 + lane;
  EXPECT_EQ(stride_of(column / 64 * n + column % 64, lane), Dim(1));
  EXPECT_FALSE(depends_on(less(column, 64), lane));
  EXPECT_EQ(stride_of(column % 12, lane), std::nullopt);
}

TEST_F(Dims, UnknownSizesAreNotAssumedEqualOrPositive) {
  EXPECT_FALSE(equal(h, w).is_constant());
  EXPECT_FALSE(prove_less(0, n));
  EXPECT_EQ(evaluate(broadcast(h, w), {{h, 1}, {w, 0}}), 0);
  EXPECT_EQ(broadcast(broadcast(h, w), h), broadcast(w, h));
}

TEST_F(Dims, ClampsToHugeBoundsVanish) {
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(max(n, INT64_MIN), n);
}

TEST_F(Dims, OverflowIsAnError) {
  EXPECT_THROW(n * INT64_MAX * 2, Error);
  EXPECT_THROW(evaluate(n * n, {{n, int64_t{1} << 40}}), Error);
}

TEST_F(Dims, RepeatedClampsDoNotNest) {
  Dim size = n;
  for (int layer = 0; layer < 5; ++layer) size = max(size - 2, 0);
  EXPECT_EQ(size, max(n - 10, 0));
  EXPECT_EQ(min(min(n, 8) + 1, 4), min(n + 1, 4));
  EXPECT_EQ(evaluate(max(max(n - 5, 0) + 1, 0), {{n, 2}}), 1);
  EXPECT_EQ(broadcast(n - 2, max(n - 2, 0)), n - 2);
}

}  // namespace
}  // namespace lissom
