// What the text cases cannot show: weights that are not copied, and graphs that are very deep.
#include <gtest/gtest.h>

#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// Its elements count up from `first`.
Tensor counting(int64_t rows, int64_t columns, int64_t first = 0) {
  Tensor tensor(DType::F32, {rows, columns});
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, first + i);
  return tensor;
}

TEST(Weights, ViewsShareTheirBytes) {
  const Tensor weights = counting(101, 102);
  Builder build;
  const Value turned = transpose(build, build(Constant{weights}), {1, 0});
  const Value part = slice(build, reshape(build, turned, {2, 51, 101}), 2, 100, 50, -2);
  const Function result = simplify(std::move(build).finish({{"y", part}}));

  ASSERT_EQ(result.nodes.size(), 1);
  const Tensor& view = *constant_of(result.outputs[0].value);
  EXPECT_EQ(view.data(), weights.data() + sizeof(float) * 100 * 102);
  for (int64_t i = 0; i < view.count(); ++i) {
    ASSERT_EQ(view.get_int(i), (100 - 2 * (i % 50)) * 102 + i / 50);
  }
}

TEST(Weights, AReshapeThatIsNoViewCopiesThem) {
  Builder build;
  const Value turned = transpose(build, build(Constant{counting(101, 102)}), {1, 0});
  const Value flat = reshape(build, turned, {int64_t{101} * 102});
  const Function result = simplify(std::move(build).finish({{"y", flat}}));

  ASSERT_EQ(result.nodes.size(), 1);
  const Tensor& copy = *constant_of(result.outputs[0].value);
  for (int64_t i = 0; i < copy.count(); ++i) ASSERT_EQ(copy.get_int(i), i % 101 * 102 + i / 101);
}

TEST(Weights, ArithmeticOnThemStaysInTheGraph) {
  Builder build;
  const Value weights = build(Constant{counting(101, 102)});
  const std::vector<Output> outputs = {
      {"half", cast(build, weights, DType::F16)},
      {"scaled", map(build, kernel::Function::Mul, weights, 3)},
      {"product", matmul(build, weights, build(Constant{counting(102, 31)}))}};
  const Function result = simplify(std::move(build).finish(outputs));
  for (const auto& [name, value] : result.outputs) EXPECT_EQ(constant_of(value), nullptr) << name;
}

TEST(Weights, AreMergedOnlyWhereTheyAreTheSameBytes) {
  const Tensor weights = counting(101, 101);
  Builder build;
  const std::vector<Output> outputs = {
      {"first", build(Constant{weights})},
      {"same", build(Constant{weights})},
      {"turned", build(Constant{weights.view({101, 101}, {1, 101})})}};
  const Function result = merge_common_subexpressions(std::move(build).finish(outputs));
  EXPECT_EQ(result.outputs[0].value, result.outputs[1].value);
  EXPECT_NE(result.outputs[0].value, result.outputs[2].value);
}

TEST(Weights, OfSiblingsJoinWhateverTheirLayouts) {
  const Tensor by_rows = counting(7, 5);
  const Tensor by_columns = counting(3, 7, 100).view({7, 3}, {1, 7});
  for (const auto& [a, b] : {std::pair(by_rows, by_columns), std::pair(by_columns, by_rows)}) {
    Builder build;
    const Value x = build.input("x", DType::F32, {Dim::symbol("n"), 7});
    const std::vector<Output> outputs = {{"a", matmul(build, x, build(Constant{a}))},
                                         {"b", matmul(build, x, build(Constant{b}))}};
    const Function result = merge_siblings(std::move(build).finish(outputs));
    const Tensor& joined = *constant_of(result.outputs[0].value.operand(0).operand(1));
    EXPECT_EQ(joined.view(a.shape(), joined.strides()), a);
    EXPECT_EQ(joined.view(b.shape(), joined.strides(), a.shape()[1] * joined.strides()[1]), b);
  }
}

TEST(DeepGraphs, NeedNoDeepStack) {
  constexpr int kDepth = 10'000;
  Builder build;
  const Value first = build.input("x", DType::I64, {Dim::symbol("n")});
  Value sums = first;
  Value parts = first;
  for (int i = 0; i < kDepth; ++i) {
    sums = build(Map{kernel::Function::Add}, {sums, sums});
    parts = build(Concat{}, {parts, first});
  }
  const Value head = slice(build, parts, 0, 0, first.shape()[0]);
  Function function = std::move(build).finish({{"sums", sums}, {"head", head}});
  for (const auto pass :
       {simplify, merge_common_subexpressions, recognize_attention, merge_siblings}) {
    function = pass(function);
    EXPECT_GT(function.nodes.size(), kDepth);
  }
}

}  // namespace
}  // namespace lissom::passes
