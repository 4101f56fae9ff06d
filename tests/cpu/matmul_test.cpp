#include "base/str.h"
#include "cpu/support.h"
#include "graph/ops/sources.h"

namespace lissom::testing {
namespace {

using graph::Value;
using kernel::Function;

class Matmul : public OnTarget {
 protected:
  Dim b = Dim::symbol("b");
  Dim m = Dim::symbol("m");
  Dim k = Dim::symbol("k");
  Dim n = Dim::symbol("n");
};
LISSOM_ON_EACH_TARGET(Matmul);

TEST_P(Matmul, TakesWeightsOfAnyWidthAndDepth) {
  for (const auto& [depth, width] :
       {std::pair(2, 3), {3, 8}, {16, 16}, {7, 17}, {12, 24}, {10, 40}, {33, 49}, {8, 131}}) {
    SCOPED_TRACE(str("{} by {}", depth, width));
    const Value x = input({m, depth});
    Compiled model = compile({graph::matmul(build, x, weights({depth, width}))}, {{"m", 50}});
    ASSERT_TRUE(model.uses("matmul"));
    for (const int rows : {0, 1, 2, 5, 6, 7, 9, 50, 53}) model.check_at({{"m", rows}});
  }
}

TEST_P(Matmul, IsRightFarFromTheSizeItWasTiledFor) {
  for (const int likely : {1, 3, 5000}) {
    const Value x = input({m, 12});
    Compiled model = compile({graph::matmul(build, x, weights({12, 70}))}, {{"m", likely}});
    ASSERT_TRUE(model.uses("matmul"));
    for (const int rows : {1, 3, 4, 401}) model.check_at({{"m", rows}});
  }
}

TEST_P(Matmul, SplitsLargeWeightsIntoGroupsOfPanels) {
  const Value x = input({m, 260});
  Compiled model = compile({graph::matmul(build, x, weights({260, 430}))}, {{"m", 2000}});
  ASSERT_TRUE(model.uses("matmul"));
  model.check_at({{"m", 9}});
}

TEST_P(Matmul, TakesOneRow) {
  const Value x = input({1, 64});
  Compiled model = compile({graph::matmul(build, x, weights({64, 100}))});
  ASSERT_TRUE(model.uses("matmul"));
  model.check_at({});
}

TEST_P(Matmul, TakesTwoInputsWhoseSizesAreAllSymbolic) {
  const Value x = input({b, m, k});
  const Value y = input({b, k, n});
  Compiled model =
      compile({graph::matmul(build, x, y)}, {{"b", 2}, {"m", 64}, {"k", 64}, {"n", 64}});
  ASSERT_TRUE(model.uses("matmul"));
  for (const int rows : {0, 1, 13}) {
    for (const int depth : {0, 1, 19}) {
      for (const int columns : {0, 1, 8, 67}) {
        model.check_at({{"b", 3}, {"m", rows}, {"k", depth}, {"n", columns}});
      }
    }
  }
  model.check_at({{"b", 0}, {"m", 2}, {"k", 2}, {"n", 2}});
}

TEST_P(Matmul, TakesATransposedInput) {
  const Value x = input({m, 20});
  const Value y = input({n, 20});
  Compiled model = compile({graph::matmul(build, x, graph::transpose(build, y, {1, 0}))},
                           {{"m", 64}, {"n", 64}});
  ASSERT_TRUE(model.uses("matmul"));
  model.check_at({{"m", 11}, {"n", 37}});
}

TEST_P(Matmul, TakesWeightsForEachBatch) {
  const Value x = input({3, m, 9});
  Compiled model = compile({graph::matmul(build, x, weights({3, 9, 21}))}, {{"m", 30}});
  ASSERT_TRUE(model.uses("matmul"));
  model.check_at({{"m", 14}});
}

TEST_P(Matmul, FusesBiasActivationAndResidual) {
  const Value x = input({b, m, 24});
  const Value residual = input({b, m, 37});
  Value y = graph::matmul(build, x, weights({24, 37}));
  y = graph::map(build, Function::Erf, {graph::map(build, Function::Add, {y, weights({37})})});
  y = graph::map(build, Function::Add, {y, residual});
  Compiled model = compile({y}, {{"b", 1}, {"m", 128}});
  ASSERT_TRUE(model.uses("matmul"));
  EXPECT_FALSE(model.uses("map"));
  model.check_at({{"b", 3}, {"m", 11}});
}

TEST_P(Matmul, SumsHalvesInSinglePrecision) {
  for (const DType half : {DType::F16, DType::BF16}) {
    const Value x = input({m, 200}, half);
    Compiled model = compile({graph::matmul(build, x, weights({200, 19}, half))}, {{"m", 30}});
    ASSERT_TRUE(model.uses("matmul"));
    model.check_at({{"m", 7}}, half == DType::F16 ? 1e-3 : 8e-3);
  }
}

TEST_P(Matmul, SumsIntegersExactly) {
  for (const DType stored : {DType::I8, DType::I32}) {
    const Value x = input({m, 300}, DType::I32);
    const Value w = build(graph::Constant{random_tensor(stored, {300, 19}, 255)});
    Compiled model = compile({graph::matmul(build, x, graph::cast(build, w, DType::I32))});
    ASSERT_TRUE(model.uses("matmul"));
    model.check({random_tensor(DType::I32, {7, 300}, 10000)}, 0);
  }
}

TEST_P(Matmul, LeavesOtherTypesToTheGenericTemplates) {
  for (const DType dtype : {DType::F64, DType::I64}) {
    const Value x = input({m, 10}, dtype);
    Compiled model = compile({graph::matmul(build, x, weights({10, 19}, dtype))});
    EXPECT_FALSE(model.uses("matmul"));
    model.check_at({{"m", 7}}, 1e-14);
  }
}

}  // namespace
}  // namespace lissom::testing
