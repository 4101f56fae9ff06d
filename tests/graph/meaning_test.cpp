// The interpreter is the other tests' oracle, so here it meets values worked out by hand.
#include <cmath>

#include "graph/builder.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "graph/support.h"
#include "interpret/interpret.h"

namespace lissom::graph_test {
namespace {

using namespace graph;
using Fn = kernel::Function;
using kernel::Reducer;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

Tensor f32(Tensor::Sizes shape, const std::vector<double>& values) {
  return tensor(DType::F32, std::move(shape), values);
}

// Applies the operation to inputs whose every size is a symbol of its own.
std::vector<double> result_of(const Op& op, const std::vector<Tensor>& inputs) {
  Builder build;
  std::vector<Value> operands;
  for (const Tensor& input : inputs) {
    const std::string name = str("x{}", operands.size());
    Shape shape(input.shape().size());
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = Dim::symbol(str("{}_{}", name, i));
    operands.push_back(build.input(name, input.dtype(), shape));
  }
  const Value y = build(op, operands);
  return values_of(interpret::run({std::move(build).finish({{"y", y}})}, inputs)[0]);
}

const Tensor kTwoByThree = f32({2, 3}, {1, 2, 3, 4, 5, 6});

TEST(Meaning, Views) {
  EXPECT_THAT(result_of(Transpose{{1, 0}}, {kTwoByThree}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(result_of(Reshape{{3, 1, 2}}, {kTwoByThree}), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(result_of(Slice{1, 2, 2, -2}, {kTwoByThree}), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(result_of(Broadcast{{2, 2}}, {f32({2, 1}, {7, 8})}), ElementsAre(7, 7, 8, 8));
}

TEST(Meaning, Assembly) {
  EXPECT_THAT(result_of(Concat{1}, {f32({2, 1}, {7, 8}), f32({2, 0}, {}), kTwoByThree}),
              ElementsAre(7, 1, 2, 3, 8, 4, 5, 6));
  EXPECT_THAT(result_of(Pad{{1}, {2}}, {f32({2}, {7, 8}), f32({}, {9})}),
              ElementsAre(9, 7, 8, 9, 9));
  const auto index = [](double a, double b) { return tensor(DType::I32, {2}, {a, b}); };
  EXPECT_THAT(result_of(Gather{0}, {kTwoByThree, index(1, 0), index(-3, 2)}), ElementsAre(4, 3));
  EXPECT_THAT([&] { result_of(Gather{1}, {kTwoByThree, index(0, -4)}); },
              FailsWith("out of range"));
}

TEST(Meaning, Windows) {
  const Tensor x = f32({1, 2, 3}, {1, 2, 3, -4, -5, -6});
  const Window padded{{2}, {1}, {1}, {1}};
  EXPECT_THAT(result_of(Pool{Reducer::Max, {2}, padded}, {x}), ElementsAre(1, 3, -4, -5));
  EXPECT_THAT(result_of(Conv{2, padded}, {x, f32({2, 1, 2}, {10, 1, 1, 0})}),
              ElementsAre(1, 23, 0, -5));
}

TEST(Meaning, SumsAreInDoublePrecision) {
  EXPECT_THAT(result_of(Reduce{Reducer::Sum, {0}}, {f32({3}, {1e8, 1, -1e8})}), ElementsAre(1));
  EXPECT_THAT(result_of(MatMul{}, {kTwoByThree, f32({3, 1}, {100, 10, 1})}), ElementsAre(123, 456));
}

TEST(Meaning, AttentionGuardsOnlyRowsWithNoKey) {
  const std::vector inputs = {f32({2, 1}, {2, 2}), f32({2, 1}, {0, std::log(3)}),
                              f32({2, 1}, {4, 8}), f32({2, 2}, {0, 0, -INFINITY, -INFINITY})};
  EXPECT_THAT(result_of(Attention{0.5, false}, inputs), ElementsAre(DoubleNear(7, 1e-6), IsNan()));
  EXPECT_THAT(result_of(Attention{0.5, true}, inputs), ElementsAre(DoubleNear(7, 1e-6), 0));
}

TEST(Meaning, CastsRound) {
  const Tensor x = f32({3}, {2049, 70000, -1.75});
  EXPECT_THAT(result_of(Cast{DType::F16}, {x}), ElementsAre(2048, INFINITY, -1.75));
  EXPECT_THAT(result_of(Cast{DType::I32}, {x}), ElementsAre(2049, 70000, -1));
}

TEST(Meaning, FunctionsAtTheirEdges) {
  const Tensor a = tensor(DType::I8, {3}, {-128, -7, 5});
  const Tensor b = tensor(DType::I8, {3}, {-1, 2, 0});
  EXPECT_THAT(result_of(Map{Fn::Div}, {a, b}), ElementsAre(-128, -3, 0));
  EXPECT_THAT(result_of(Map{Fn::Add}, {a, b}), ElementsAre(127, -5, 5));
  EXPECT_THAT(
      result_of(Map{Fn::Less}, {tensor(DType::U64, {1}, {1}), tensor(DType::U64, {1}, {1e19})}),
      ElementsAre(1));
  EXPECT_THAT(result_of(Map{Fn::Round}, {f32({3}, {0.5, 1.5, -2.5})}), ElementsAre(0, 2, -2));
  EXPECT_THAT(result_of(Map{Fn::Max}, {f32({2}, {NAN, 1}), f32({2}, {1, NAN})}),
              ElementsAre(IsNan(), IsNan()));
}

}  // namespace
}  // namespace lissom::graph_test
