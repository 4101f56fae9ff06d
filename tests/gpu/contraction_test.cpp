// Matmuls and convolutions, with each main loop and each way of splitting a sum.
#include <gtest/gtest.h>

#include "base/str.h"
#include "gpu/harness.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"
#include "schedule/gpu/simt.h"
#include "schedule/gpu/tensor_core/contraction.h"
#include "schedule/gpu/tensor_core/cost.h"

namespace lissom::gpu_test {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Function;
using Ints = std::vector<int64_t>;
namespace simt = schedule::simt;
namespace tensor_core = schedule::tensor_core;

constexpr double kTf32Tolerance = 5e-4;

// A few roundings of the result. The factors are exact, since they are made in their own type.
double tolerance(DType dtype) {
  if (dtype == DType::BF16) return 6e-3;
  return dtype == DType::F16 ? 8e-4 : 2e-6;
}

Value weights(Builder& build, DType dtype, Ints shape) {
  return build(graph::Constant{random_tensor(dtype, std::move(shape), 0.25)});
}

graph::Module finish(Builder& build, Value result) {
  return {std::move(build).finish({{"y", result}})};
}

Value codes(Builder& build, Ints shape) {
  Tensor values = random_tensor(DType::I32, std::move(shape), 255);
  Tensor bytes(DType::I8, values.shape());
  for (int64_t i = 0; i < bytes.count(); ++i) bytes.set_int(i, values.get_int(i) + INT8_MIN);
  return build(graph::Constant{bytes});
}

// max(x w + bias + residual, -1)
graph::Module dense_layer(DType dtype, int64_t depth, int64_t columns) {
  Builder build;
  const Dim rows = Dim::symbol("rows");
  const Value x = build.input("x", dtype, {rows, depth});
  const Value residual = build.input("residual", dtype, {rows, columns});
  Value y = matmul(build, x, weights(build, dtype, {depth, columns}));
  y = map(build, Function::Add, {y, weights(build, dtype, {columns})});
  y = map(build, Function::Add, {y, residual});
  return finish(build, map(build, Function::Max, y, -1));
}

struct Convolution {
  int64_t channels;
  int64_t filters;
  Ints size;
  graph::Window window;
  int64_t groups = 1;
};

graph::Module convolution(DType dtype, const Convolution& conv) {
  Builder build;
  Shape shape = {Dim::symbol("batch"), conv.channels};
  Ints filter = {conv.filters, conv.channels / conv.groups};
  for (const int64_t size : conv.size) {
    shape.push_back(Dim::symbol(str("size{}", shape.size())));
    filter.push_back(size);
  }
  const Value x = build.input("x", dtype, shape);
  const Value y = build(graph::Conv{conv.groups, conv.window}, {x, weights(build, dtype, filter)});
  const Value bias = along_axis(build, weights(build, dtype, {conv.filters}), 1, y.rank());
  return finish(build, map(build, Function::Add, {y, bias}));
}

// Checks the module with a template of the test's choice, on inputs of each list of shapes.
void check_with(const schedule::Preference& preferred, std::string_view kind,
                const graph::Module& module, const std::vector<std::vector<Ints>>& runs,
                const std::string& target = "sm_90", double least_tolerance = 0) {
  const Settings settings = {.target = target};
  const Subject subject(schedule_with(preferred, module, settings), settings);
  ASSERT_TRUE(subject.uses(kind)) << str("{}", subject.launches());
  const DType dtype = module.main.inputs[0].dtype();
  for (const std::vector<Ints>& shapes : runs) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Ints& shape : shapes)
      inputs.push_back(random_tensor(dtype, shape, is_float(dtype) ? 1 : UINT8_MAX));
    subject.expect(inputs, interpret::run(module, inputs),
                   is_float(dtype) ? std::max(least_tolerance, tolerance(dtype)) : 0);
  }
}

struct Variant {
  std::string name;
  tensor_core::Tile tile;  // Strips, panels; warps over rows, columns and depth; cluster; ...
  std::string target = "sm_90";
};

std::ostream& operator<<(std::ostream& out, const Variant& variant) {
  return out << to_string(variant.tile) << " on " << variant.target;
}

class TensorCoreTile : public testing::TestWithParam<Variant> {
 protected:
  static void check(const graph::Module& module, const std::vector<std::vector<Ints>>& runs) {
    const Variant& variant = GetParam();
    const auto with_tile = [&](const schedule::Task& task) {
      kernel::Target small = task.target;
      small.multiprocessors = 2;  // So that a persistent block has several tiles.
      return schedule_with_tile({.kernel = task.kernel,
                                 .target = small,
                                 .likely = task.likely,
                                 .constants = task.constants,
                                 .allows_tf32 = true},
                                variant.tile);
    };
    const char* kind = variant.tile.teams > 0    ? "mma_persistent"
                       : variant.tile.stages > 0 ? "mma_ring"
                                                 : "mma_direct";
    check_with(with_tile, kind, module, runs, variant.target, kTf32Tolerance);
  }
};

// The sums end in the middle of a chunk and of a step, and the columns in the middle of a panel.
TEST_P(TensorCoreTile, MultipliesMatrices) {
  const tensor_core::Tile& tile = GetParam().tile;
  const int64_t depth = 32 * (tile.warpgroups ? 14 : 13) * tile.cluster - 8;
  const int64_t rows = 8 * tile.strips * tile.row_warps + 1;
  check(dense_layer(DType::F16, depth, 68),
        {{{0, depth}, {0, 68}}, {{1, depth}, {1, 68}}, {{rows, depth}, {rows, 68}}});
}

TEST_P(TensorCoreTile, MultipliesInTf32) {
  const int64_t depth = 16 * 6 * GetParam().tile.cluster - 4;
  check(dense_layer(DType::F32, depth, 36), {{{19, depth}, {19, 36}}});
}

TEST_P(TensorCoreTile, MultipliesBytesExactly) {
  const int64_t depth = 64 * 6 * GetParam().tile.cluster - 16;
  Builder build;
  const DType dtype = GetParam().tile.panels == 1 ? DType::U8 : DType::I8;
  const Value x = build.input("x", dtype, {Dim::symbol("rows"), depth});
  check(finish(build, matmul(build, x, codes(build, {depth, 36}))), {{{19, depth}}});
}

TEST_P(TensorCoreTile, Convolves) {
  const graph::Window window = {{2, 1}, {1, 2}, {1, 2}, {1, 0}};
  check(convolution(DType::F16, {40, 36, {3, 3}, window}), {{{2, 40, 5, 7}}, {{1, 40, 1, 3}}});
}

INSTANTIATE_TEST_SUITE_P(
    , TensorCoreTile,
    testing::Values(Variant{"Direct", {2, 1, 2, 2, 1, 1, 0}},
                    Variant{"DirectInRounds", {3, 2, 4, 1, 1, 1, 0}},
                    Variant{"DirectOverWarps", {3, 1, 1, 2, 3, 1, 0}},
                    Variant{"DirectOverCluster", {1, 2, 4, 1, 1, 4, 0}},
                    Variant{"DirectOverBoth", {3, 1, 2, 1, 2, 3, 0}},
                    Variant{"DirectOnAmpere", {2, 1, 1, 2, 4, 1, 0}, "sm_80"},
                    Variant{"DirectWarpgroups", {2, 3, 4, 1, 2, 2, 0, true}},
                    Variant{"DirectTallWarpgroups", {4, 1, 4, 2, 1, 1, 0, true}},
                    Variant{"RingWarpgroups", {2, 2, 8, 1, 1, 1, 3, true}},
                    Variant{"OneTeam", {2, 2, 8, 1, 1, 1, 3, true, 1}},
                    Variant{"TwoTeams", {4, 1, 4, 1, 1, 1, 4, true, 2}},
                    Variant{"LateRelease", {.row_warps = 4, .releases_late = true}},
                    Variant{"Ring", {3, 1, 2, 2, 1, 1, 3}},
                    Variant{"RingThatHoldsAll", {1, 1, 2, 1, 4, 1, 3}},
                    Variant{"RingOverBoth", {2, 2, 2, 1, 2, 2, 3}},
                    Variant{"RingOnAmpere", {2, 1, 2, 2, 1, 1, 4}, "sm_86"}),
    [](const auto& info) { return info.param.name; });

class PersistentTile : public TensorCoreTile {};

TEST_P(PersistentTile, TakesManyTilesInTurn) {
  const int64_t rows = 8 * GetParam().tile.strips * GetParam().tile.row_warps * 4 + 1;
  check(dense_layer(DType::F16, 72, 36), {{{rows, 72}, {rows, 36}}});
  check(convolution(DType::BF16, {8, 8, {3, 3}, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}}),
        {{{3, 8, 17, 19}}});
}

INSTANTIATE_TEST_SUITE_P(, PersistentTile,
                         testing::Values(Variant{"Tall", {4, 2, 8, 1, 1, 1, 3, true, 1}},
                                         Variant{"KeepingWeights", {2, 1, 4, 1, 1, 1, 4, true, 2}},
                                         Variant{"ThreeTeams", {2, 1, 4, 1, 1, 1, 3, true, 3}},
                                         Variant{"TwoLargeTeams", {2, 2, 8, 1, 1, 1, 3, true, 2}}),
                         [](const auto& info) { return info.param.name; });

class StagedTile : public TensorCoreTile {
 protected:
  // Two tiles, the second of which is not full.
  static int64_t columns() { return 64 * GetParam().tile.panels - 16; }
  static int64_t rows() { return 8 * GetParam().tile.strips * GetParam().tile.row_warps * 2 + 1; }
  static bool holds_all() { return GetParam().tile.slabs > 1 || GetParam().tile.panels == 1; }
};

TEST_P(StagedTile, TakesManyTilesInTurn) {
  if (holds_all()) {
    const auto shapes = [](int64_t rows) {
      return std::vector<Ints>{{rows, 72}, {rows, columns()}};
    };
    return check(dense_layer(DType::F16, 72, columns()), {shapes(0), shapes(1), shapes(rows())});
  }
  Builder build;
  const Value x = build.input("x", DType::BF16, {Dim::symbol("batch"), Dim::symbol("tokens"), 136});
  const Value y = matmul(build, x, weights(build, DType::BF16, {136, columns()}));
  check(finish(build, y), {{{3, rows() / 2, 136}}});
}

INSTANTIATE_TEST_SUITE_P(, StagedTile,
                         testing::Values(Variant{"Narrow", {4, 1, 4, 1, 1, 1, 3, true, 2, 1}},
                                         Variant{"Wide", {2, 4, 8, 1, 1, 1, 3, true, 1, 2}},
                                         Variant{"OneSlab", {2, 3, 4, 1, 1, 1, 3, true, 3, 1}},
                                         Variant{"Pairs", {2, 4, 4, 1, 1, 1, 3, true, 2, 2, true}},
                                         Variant{"TallPairs",
                                                 {2, 1, 12, 1, 1, 1, 4, true, 1, 1, true}}),
                         [](const auto& info) { return info.param.name; });

TEST(TensorCore, StagesOnlyItsOwnColumns) {
  Builder build;
  const Value x = build.input("x", DType::F16, {Dim::symbol("rows"), 192});
  const Value y = matmul(build, slice(build, x, 1, 64, 64), weights(build, DType::F16, {64, 64}));
  const auto with_tile = [](const schedule::Task& task) {
    return tensor_core::schedule_with_tile(task, {2, 4, 4, 1, 1, 1, 3, true, 2, 2});
  };
  const Value joined = build(graph::Concat{1}, {x, y, x});
  check_with(with_tile, "mma_persistent", finish(build, joined), {{{67, 192}}});
}

void check_convolution(std::string_view kind, DType dtype, const Convolution& conv,
                       const std::vector<Ints>& shapes) {
  const Subject subject(convolution(dtype, conv));
  ASSERT_TRUE(subject.uses(kind)) << str("{}", subject.launches());
  for (const Ints& shape : shapes) subject.check_random({shape}, tolerance(dtype));
}

TEST(TensorCore, TakesAnyNumberOfColumns) {
  for (const int64_t columns : {1, 6, 35}) {
    const Subject subject(dense_layer(DType::F16, 8, columns));
    ASSERT_TRUE(subject.uses("mma")) << columns;
    subject.check_random({{19, 8}, {19, columns}}, tolerance(DType::F16));
  }
}

TEST(TensorCore, MultipliesBfloats) {
  const Subject subject(dense_layer(DType::BF16, 72, 40));
  ASSERT_TRUE(subject.uses("mma"));
  subject.check_random({{13, 72}, {13, 40}}, tolerance(DType::BF16));
}

TEST(TensorCore, ConvolvesGroups) {
  check_convolution("mma", DType::F16, {48, 36, {3, 2}, {{1, 1}, {1, 1}, {1, 0}, {1, 1}}, 3},
                    {{2, 48, 4, 3}});
}

TEST(TensorCore, ConvolvesWithStridesAndNoWindow) {
  check_convolution("mma", DType::F16, {16, 8, {1, 1}, {{2, 3}, {1, 1}, {0, 0}, {0, 0}}},
                    {{2, 16, 5, 7}});
}

TEST(TensorCore, ConvolvesPaddingWithNoWindow) {
  check_convolution("mma", DType::F16, {16, 8, {1, 1}, {{1, 1}, {1, 1}, {1, 0}, {0, 2}}},
                    {{1, 16, 3, 2}});
}

TEST(TensorCore, ConvolvesWindowsTooLongForAMask) {
  check_convolution("mma", DType::F16, {8, 12, {37}, {{3}, {1}, {18}, {18}}}, {{2, 8, 23}});
}

TEST(TensorCore, ConvolvesVolumes) {
  const graph::Window window = {{1, 2, 1}, {1, 1, 1}, {1, 1, 0}, {1, 0, 1}};
  check_convolution("mma", DType::F16, {8, 16, {3, 2, 2}, window}, {{1, 8, 3, 5, 2}});
}

// x[:, first : first + 24] w
graph::Module product_of_slice(int64_t first) {
  Builder build;
  const Value x = build.input("x", DType::F16, {Dim::symbol("rows"), 40});
  const Value part = slice(build, x, 1, first, 24);
  return finish(build, matmul(build, part, weights(build, DType::F16, {24, 16})));
}

TEST(TensorCore, ReadsStridedRowsOnlyIfTheyAreAligned) {
  for (const auto& [first, kind] : {std::pair(8, "mma"), std::pair(3, "simt")}) {
    const Subject subject(product_of_slice(first));
    ASSERT_TRUE(subject.uses(kind)) << first;
    subject.check_random({{11, 40}}, tolerance(DType::F16));
  }
}

TEST(TensorCore, HasATileForEveryProblemOnEveryTarget) {
  for (const char* name : {"sm_80", "sm_86", "sm_90", "sm_120"}) {
    const kernel::Target target = kernel::find_target(name);
    for (const int64_t rows : {1, 197, 1 << 20}) {
      for (const int64_t columns : {1, 50257}) {
        for (const int64_t depth : {8, 32 * 1009}) {
          const tensor_core::Problem problem = {.rows = rows, .columns = columns, .depth = depth};
          ASSERT_FALSE(candidate_tiles(problem, target).empty());
          const tensor_core::Plan plan(problem, likely_tiles(problem, target)[0]);
          EXPECT_LE(plan.shared_bytes, target.shared_bytes);
          EXPECT_TRUE(plan.tile.cluster == 1 || target.has_clusters());
        }
      }
    }
  }
}

TEST(WidenedConvolution, FoldsAStridedStem) {
  check_convolution("mma", DType::F16, {3, 8, {7, 7}, {{2, 2}, {1, 1}, {3, 3}, {3, 3}}},
                    {{1, 3, 8, 9}, {2, 3, 1, 2}});
}

TEST(WidenedConvolution, FoldsPatches) {
  check_convolution("mma", DType::F16, {3, 8, {4, 4}, {{4, 4}, {1, 1}, {0, 0}, {0, 0}}},
                    {{2, 3, 8, 11}});
}

TEST(WidenedConvolution, FoldsOnlyAxesWithoutDilation) {
  check_convolution("mma", DType::F16, {1, 8, {3, 5}, {{2, 3}, {2, 1}, {2, 0}, {1, 2}}},
                    {{1, 1, 7, 10}});
}

TEST(WidenedConvolution, PadsChannels) {
  check_convolution("mma", DType::F16, {13, 8, {3, 3}, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}},
                    {{1, 13, 4, 5}});
}

TEST(Simt, MultipliesWithEveryTile) {
  for (const simt::Tile& tile : simt::tiles()) {
    const int64_t rows = tile.rows + 1;
    const int64_t depth = tile.depth + 4;
    check_with([&](const auto& task) { return schedule_with_tile(task, tile); }, "simt",
               dense_layer(DType::F32, depth, 20),
               {{{0, depth}, {0, 20}}, {{rows, depth}, {rows, 20}}});
  }
}

TEST(Simt, ConvolvesOddChannelsInGroups) {
  check_convolution("simt", DType::F32, {6, 14, {3, 3}, {{2, 1}, {1, 2}, {1, 2}, {0, 1}}, 2},
                    {{2, 6, 7, 5}});
}

graph::Module batched_product(DType dtype, bool transposed) {
  Builder build;
  const Dim batch = Dim::symbol("batch");
  const Dim depth = Dim::symbol("depth");
  const Dim columns = Dim::symbol("columns");
  const Value a = build.input("a", dtype, {batch, Dim::symbol("rows"), depth});
  Value b = build.input("b", dtype,
                        transposed ? Shape{batch, columns, depth} : Shape{batch, depth, columns});
  if (transposed) b = transpose(build, b, {0, 2, 1});
  return finish(build, matmul(build, a, b));
}

TEST(Simt, MultipliesRunTimeFactorsOfAnyTypeAndSize) {
  for (const DType dtype : {DType::F16, DType::F64, DType::I32}) {
    const Subject subject(batched_product(dtype, false));
    ASSERT_TRUE(subject.uses("simt")) << to_string(dtype);
    subject.check_random({{2, 17, 67}, {2, 67, 19}}, tolerance(dtype));
    subject.check_random({{1, 3, 0}, {1, 0, 2}}, 0);
  }
}

TEST(Simt, WidensIntegerWeights) {
  for (const DType stored : {DType::I8, DType::I16}) {
    Builder build;
    const Value x = build.input("x", DType::I32, {Dim::symbol("rows"), 301});
    const Value w = build(graph::Constant{random_tensor(stored, {301, 19}, 255)});
    const Subject subject(finish(build, matmul(build, x, cast(build, w, DType::I32))));
    ASSERT_TRUE(subject.uses("simt")) << to_string(stored);
    subject.check({random_tensor(DType::I32, {5, 301}, 10000)}, 0);
  }
}

TEST(Simt, ReadsATransposedFactor) {
  const Subject subject(batched_product(DType::F32, true));
  ASSERT_TRUE(subject.uses("simt"));
  subject.check_random({{3, 5, 67}, {3, 18, 67}}, tolerance(DType::F32));
}

}  // namespace
}  // namespace lissom::gpu_test
