// What the compiler makes at each stage can be saved, read back and carried on from.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/str.h"
#include "driver/compile.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/sources.h"
#include "text/text.h"

namespace lissom::text {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

Value weights(Builder& build, const Tensor::Sizes& shape) {
  Tensor tensor(DType::F32, shape);
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set_float(i, 1.0 / static_cast<double>(i + 3));
  return build(Constant{tensor});
}

// It needs a kernel of each family.
Module little_of_everything() {
  const Dim n = Dim::symbol("batch size");
  const Dim side = Dim::symbol("side");
  const Window window = {{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  Builder build;
  build.set_origin("the model");  // Or else the parser would give each statement its place.
  Value x = build.input("images", DType::F32, {n, 3, side, side});
  const Value picks = build.input("picks", DType::I64, {5});
  x = build(Conv{1, window}, {x, weights(build, {32, 3, 3, 3})});
  x = build(Conv{32, window}, {x, weights(build, {32, 1, 3, 3})});
  x = build(Pool{kernel::Reducer::Max, {3, 3}, window}, {x});
  x = transpose(build, reshape(build, x, {n, 32, side * side}), {0, 2, 1});
  const Value q = matmul(build, x, weights(build, {32, 32}));
  const Value scores = matmul(build, q, transpose(build, x, {0, 2, 1}));
  x = matmul(build, softmax(build, scores, {2}), x);
  x = softmax(build, build(Concat{2}, {x, q}), {2});
  const Value y = build(Gather{1}, {x, picks});
  return {.main = std::move(build).finish({{"y", y}})};
}

Module through_a_file(const Module& module) {
  const std::string folder = str("{}/lissom-stage-{}", testing::TempDir(), getpid());
  std::filesystem::create_directory(folder);
  save(module, folder + "/m.lir");
  Module loaded = load(folder + "/m.lir");
  std::filesystem::remove_all(folder);
  return loaded;
}

void expect_round_trips(const driver::Options& options) {
  const Module direct = driver::lower(little_of_everything(), options);
  for (const std::string_view stage : {"import", "simplify", "fuse", "schedule"}) {
    SCOPED_TRACE(stage);
    const Module module = driver::lower(little_of_everything(), options, stage);
    Module loaded = through_a_file(module);
    EXPECT_EQ(first_difference(loaded, module), std::nullopt);
    EXPECT_EQ(print(loaded), print(module));
    EXPECT_EQ(first_difference(driver::lower(std::move(loaded), options), direct), std::nullopt);
  }
  EXPECT_THAT(print(direct), testing::HasSubstr("\n  grid "));
}

TEST(Stages, RoundTripForACpu) { expect_round_trips({.target = "x86-64-v4"}); }

TEST(Stages, RoundTripForAGpu) { expect_round_trips({.target = "sm_80"}); }

TEST(Stages, RoundTripForTensorCores) {
  expect_round_trips({.target = "sm_90", .precision = DType::F16});
}

}  // namespace
}  // namespace lissom::text
