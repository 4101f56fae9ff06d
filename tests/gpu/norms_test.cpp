// Norms that are folded into the matmuls after them.
#include <gtest/gtest.h>

#include "base/str.h"
#include "gpu/harness.h"
#include "graph/compose.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"
#include "schedule/gpu/tensor_core/contraction.h"

namespace lissom::gpu_test {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Function;
using schedule::tensor_core::Tile;

struct Layer {
  int64_t width = 128;
  bool takes_mean = true;
  bool has_residual = true;
  bool returns_norm = false;
  double offset = 0;  // Of the norm's input, whose deviation is about 1.
};

Value random(Builder& build, Tensor::Sizes shape, double scale) {
  return build(graph::Constant{random_tensor(DType::F32, std::move(shape), scale)});
}

Value normalized(Builder& build, Value x, bool takes_mean) {
  if (takes_mean) return normalize(build, x, {1}, 1e-5).value;
  const Value power = mean(build, map(build, Function::Mul, {x, x}), {1});
  return map(build, Function::Div,
             {x, map(build, Function::Sqrt, {map(build, Function::Add, power, 1e-5)})});
}

// A matmul, a norm and two more matmuls, as in a transformer.
graph::Module network(const Layer& layer) {
  Builder build;
  const int64_t width = layer.width;
  Value x = build.input("x", DType::F32, {Dim::symbol("rows"), 8});
  x = matmul(build, x, random(build, {8, width}, 1));
  x = map(build, Function::Add, x, layer.offset);
  x = map(build, Function::Mul,
          {normalized(build, x, layer.takes_mean), random(build, {width}, 2)});
  const Value norm = map(build, Function::Add, {x, random(build, {width}, 0.5)});
  x = map(build, Function::Add,
          {matmul(build, norm, random(build, {width, 40}, 0.2)), random(build, {40}, 1)});
  x = matmul(build, map(build, Function::Max, x, -1), random(build, {40, width}, 0.2));
  if (layer.has_residual) x = map(build, Function::Add, {x, norm});
  std::vector<graph::Output> outputs = {{"y", x}};
  if (layer.returns_norm) outputs.push_back({"norm", norm});
  return {std::move(build).finish(std::move(outputs))};
}

void check(const Layer& layer, bool is_folded, double tolerance,
           const std::string& target = "sm_90") {
  const Subject subject(network(layer), {.target = target, .precision = DType::F16});
  ASSERT_EQ(subject.uses("rows"), !is_folded) << str("{}", subject.launches());
  for (const int64_t rows : {0, 1, 19}) subject.check_random({{rows, 8}}, tolerance);
}

TEST(FoldedNorm, NeedsNoKernelOfItsOwn) {
  check({}, true, 1e-3);
  check({.width = 40, .has_residual = false}, true, 1e-3, "sm_80");
}

TEST(FoldedNorm, MayTakeNoMean) { check({.takes_mean = false}, true, 1e-3); }

// Near 60, halves are 1/32 apart, which alone is an error of 1e-2. It takes many rows to show that.
TEST(FoldedNorm, LosesNoMoreThanStoringRowsWithALargeMean) {
  for (const bool is_folded : {false, true}) {
    const Subject subject(network({.returns_norm = !is_folded, .offset = 60}),
                          {.precision = DType::F16});
    ASSERT_EQ(subject.uses("rows"), !is_folded);
    subject.check_random({{131, 8}}, 1.6e-2);
  }
  check({.offset = 60}, true, 2e-2);
}

TEST(FoldedNorm, LeavesRowsThatAreNoWholeVectors) { check({.width = 12}, false, 1e-3); }

// Only a check says that the rows are as long as the weights are deep.
TEST(FoldedNorm, LeavesRowsOfASymbolicLength) {
  Builder build;
  const Value a = build.input("a", DType::F32, {Dim::symbol("rows"), 8});
  const Value b = build.input("b", DType::F32, {8, Dim::symbol("width")});
  const auto row_mean = [&](Value x) {
    return map(build, Function::Div, reduce(build, kernel::Reducer::Sum, x, {1}), 16);
  };
  Value x = matmul(build, a, b);
  x = map(build, Function::Sub, {x, row_mean(x)});
  const Value variance = row_mean(map(build, Function::Mul, {x, x}));
  x = map(build, Function::Div, {x, map(build, Function::Sqrt, {variance})});
  const Value y = matmul(build, x, random(build, {16, 8}, 1));
  const Subject subject(std::move(build).finish({{"y", y}}),
                        {.precision = DType::F16, .likely = {{"a", {19, 8}}, {"b", {8, 16}}}});
  ASSERT_TRUE(subject.uses("rows")) << str("{}", subject.launches());
  subject.check_random({{19, 8}, {8, 16}}, 3e-3);
}

TEST(FoldedNorm, IsRightWithEveryWayOfSharingSums) {
  const std::vector<Tile> tiles = {{2, 1, 2, 2, 1, 1, 0},       {1, 1, 2, 1, 2, 2, 0},
                                   {2, 1, 4, 1, 1, 1, 0, true}, {2, 1, 4, 1, 1, 2, 3, true},
                                   {2, 1, 4, 1, 2, 1, 0, true}, {4, 1, 4, 1, 1, 1, 3, true, 2}};
  const graph::Module module = network({});
  const std::vector<Tensor> inputs = {random_tensor(DType::F32, {67, 8})};
  for (const Tile& tile : tiles) {
    SCOPED_TRACE(to_string(tile));
    int folded = 0;
    const auto with_tile = [&](const schedule::Task& task) -> std::optional<schedule::Scheduled> {
      const auto problem = schedule::tensor_core::find_problem(task);
      if (!problem || !problem->has_moments) return std::nullopt;
      ++folded;
      return schedule_with_tile(task, tile);
    };
    const Subject subject(schedule_with(with_tile, module, {.precision = DType::F16}));
    ASSERT_EQ(folded, 1);
    subject.expect(inputs, interpret::run(module, inputs), 1e-3);
  }
}

}  // namespace
}  // namespace lissom::gpu_test
