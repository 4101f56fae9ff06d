// The templates for few rows. The same graphs check those of CPUs.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "base/str.h"
#include "driver/compile.h"
#include "gpu/harness.h"
#include "graph/compose.h"
#include "graph/copy.h"
#include "graph/ops/contractions.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/ops/unpack.h"
#include "interpret/interpret.h"
#include "schedule/gpu/split/split.h"

namespace lissom::gpu_test {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Function;
using Inputs = std::vector<Tensor>;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

double tolerance_of(DType dtype) {
  return dtype == DType::F32 ? 3e-6 : dtype == DType::F16 ? 2e-3 : 1.5e-2;
}

// Compiles as a decoder's step is compiled, and expects only kernels of that kind.
void check_step(const graph::Module& module, const driver::Shapes& likely, std::string_view kind,
                const std::vector<Inputs>& runs, const std::vector<std::string>& targets,
                DType precision = DType::F32) {
  const double tolerance =
      tolerance_of(is_half(precision) ? precision : module.main.inputs[0].dtype());
  std::vector<std::vector<Tensor>> expected;
  expected.reserve(runs.size());
  for (const Inputs& inputs : runs) expected.push_back(interpret::run(module, inputs));
  for (const std::string& name : targets) {
    SCOPED_TRACE(name);
    const kernel::Target target = kernel::find_target(name);
    graph::Module scheduled = driver::lower(
        copy_of(module),
        {.target = name, .precision = precision, .opt_shapes = {likely}, .entry = "step"});
    for (const auto& [kernel, loops] : scheduled.kernels) {
      ASSERT_TRUE(kernel.starts_with(kind) || kernel.starts_with("attention_merge")) << kernel;
    }
    if (target.is_gpu()) {
      const Subject subject(std::move(scheduled), {.target = name});
      ASSERT_EQ(subject.launches().size(), 1);
      for (size_t i = 0; i < runs.size(); ++i) subject.expect(runs[i], expected[i], tolerance);
      continue;
    }
    // Any processor runs the schedules for wider vectors.
    runtime::Context context(
        runtime::Model(driver::compile(std::move(scheduled), {}), {.poison = true}));
    for (size_t i = 0; i < runs.size(); ++i) {
      EXPECT_LE(relative_error(context.run(runs[i])[0], expected[i][0]), tolerance) << "run " << i;
    }
  }
}

enum class Norm : uint8_t { None, Rms, Layer };

struct Layer {
  DType dtype = DType::F32;
  DType precision = DType::F32;
  int64_t depth = 96;
  int64_t columns = 64;
  int64_t likely_rows = 1;
  Norm norm = Norm::None;
  bool is_gated = false;
  int bits = 0;  // Of the codes, if the weights are such.
  int64_t block = 32;
  bool has_zeros = false;
  std::vector<std::string> targets = {"sm_90", "x86-64-v4"};
};

Value random(Builder& build, DType dtype, Tensor::Sizes shape, double scale = 1) {
  return build(graph::Constant{random_tensor(dtype, std::move(shape), scale)});
}

Value weights_of(Builder& build, const Layer& layer) {
  if (layer.bits == 0) return random(build, layer.dtype, {layer.depth, layer.columns}, 0.2);
  const int64_t strips = ceil_div(layer.columns, 16).value();
  const Tensor::Sizes blocks = {strips, ceil_div(layer.depth, layer.block).value(), 16};
  const int largest = (1 << layer.bits) - 1;
  std::vector<Value> parts = {
      random(build, DType::U32, {strips, layer.depth * layer.bits / 32, 16}, UINT32_MAX),
      random(build, DType::F32, blocks, 0.5 / largest)};
  if (layer.has_zeros) {
    Tensor zeros = random_tensor(DType::F32, blocks, largest);
    for (int64_t i = 0; i < zeros.count(); ++i) zeros.set_int(i, std::abs(zeros.get_int(i)));
    parts.push_back(build(graph::Constant{zeros}));
  }
  return cast(build, build(graph::Unpack{layer.bits, layer.block, layer.columns}, parts),
              layer.dtype);
}

Value normalized(Builder& build, Value x, const Layer& layer) {
  if (layer.norm == Norm::None) return x;
  x = cast(build, x, DType::F32);
  if (layer.norm == Norm::Layer) {
    x = normalize(build, x, {1}, 1e-5).value;
  } else {
    const Value power = mean(build, map(build, Function::Mul, {x, x}), {1});
    x = map(build, Function::Mul,
            {x, map(build, Function::Rsqrt, {map(build, Function::Add, power, 1e-5)})});
  }
  return cast(build, map(build, Function::Mul, {x, random(build, DType::F32, {layer.depth})}),
              layer.dtype);
}

void check(const Layer& layer, const std::vector<int64_t>& rows) {
  Builder build;
  const Dim count = Dim::symbol("rows");
  const Value x = build.input("x", layer.dtype, {count, layer.depth});
  const Value residual = build.input("residual", layer.dtype, {count, layer.columns});
  const Value input = normalized(build, x, layer);
  Value y = matmul(build, input, weights_of(build, layer));
  if (layer.is_gated) {
    const Value up = matmul(build, input, weights_of(build, layer));
    y = map(build, Function::Mul, {map(build, Function::Sigmoid, {y}), up});
  }
  y = map(build, Function::Add, {y, residual});
  std::vector<Inputs> runs;
  runs.reserve(rows.size());
  for (const int64_t each : rows) {
    runs.push_back({random_tensor(layer.dtype, {each, layer.depth}),
                    random_tensor(layer.dtype, {each, layer.columns})});
  }
  check_step({std::move(build).finish({{"y", y}})}, {{"x", {layer.likely_rows, layer.depth}}},
             layer.bits == 0 ? "gemv" : "gemv_codes", runs, layer.targets, layer.precision);
}

TEST(Gemv, TakesFloatsAtAwkwardSizes) {
  check({.depth = 40, .columns = 37, .targets = {"sm_80", "x86-64", "x86-64-v3", "x86-64-v4"}},
        {0, 1, 2, 3, 19});
  check({.dtype = DType::F16, .depth = 296, .columns = 33}, {1, 2});
  check({.dtype = DType::BF16, .depth = 8, .columns = 2, .likely_rows = 3}, {1, 5});
}

TEST(Gemv, TakesSmallBatches) {
  check({.likely_rows = 8}, {7, 9});
  check({.dtype = DType::F16, .likely_rows = 16, .norm = Norm::Rms}, {1, 17});
}

TEST(Gemv, TakesInNormsAndGates) {
  check({.norm = Norm::Layer, .is_gated = true}, {1, 3});
  check({.dtype = DType::F16, .depth = 304, .norm = Norm::Rms, .is_gated = true}, {1, 2});
}

TEST(Gemv, AddsUpTheMomentsOfFoldedNorms) {
  check({.precision = DType::F16, .norm = Norm::Rms, .is_gated = true}, {1, 2});
  check({.precision = DType::BF16, .likely_rows = 4, .norm = Norm::Layer}, {3, 5});
}

TEST(Gemv, StreamsWhatDoesNotFitSharedMemory) {
  check({.dtype = DType::F16, .depth = 5000, .columns = 5, .targets = {"sm_90"}}, {1});
  check({.depth = 2416, .columns = 3, .likely_rows = 8, .norm = Norm::Rms, .targets = {"sm_80"}},
        {2});
}

TEST(Gemv, UnpacksCodes) {
  check({.columns = 37, .bits = 4, .targets = {"sm_80", "x86-64-v3", "x86-64-v4"}}, {0, 1, 3, 9});
  check({.dtype = DType::F16,
         .norm = Norm::Rms,
         .is_gated = true,
         .bits = 4,
         .block = 16,
         .has_zeros = true},
        {1, 2});
  check({.likely_rows = 4, .bits = 8, .block = 64, .has_zeros = true}, {5});
  check(
      {.dtype = DType::BF16, .columns = 128, .likely_rows = 2000, .bits = 8, .targets = {"sm_90"}},
      {17});
}

TEST(Gemv, HasTensorCoresMultiplyCodes) {
  const std::vector<std::string> gpu = {"sm_90"};
  check({.dtype = DType::F16, .columns = 37, .norm = Norm::Rms, .bits = 4, .targets = gpu}, {1, 2});
  check({.dtype = DType::F16,
         .depth = 160,
         .likely_rows = 16,
         .bits = 8,
         .block = 64,
         .has_zeros = true,
         .targets = gpu},
        {17});
  check({.dtype = DType::BF16, .is_gated = true, .bits = 4, .has_zeros = true, .targets = gpu},
        {1});
}

TEST(Gemv, HasTensorCoresMultiplyCodesByFloatsWithoutRounding) {
  const std::vector<std::string> gpu = {"sm_90"};
  check({.columns = 37, .likely_rows = 16, .norm = Norm::Rms, .bits = 4, .targets = gpu}, {1, 17});
  check({.likely_rows = 4, .is_gated = true, .bits = 8, .has_zeros = true, .targets = gpu}, {3});
}

TEST(Gemv, MultipliesCodesByLongRows) {
  Layer layer = {.depth = 2464, .columns = 3, .likely_rows = 16, .bits = 4, .targets = {"sm_90"}};
  check(layer, {2});
  layer.dtype = DType::F16;
  layer.norm = Norm::Rms;
  check(layer, {16});
  layer.likely_rows = 1;
  check(layer, {1});
}

struct Heads {
  DType dtype = DType::F32;
  int64_t depth = 64;
  int64_t width = 64;
  bool guarded = false;
  Dim queries = Dim::symbol("q");  // A constant number is like the heads of a group.
  std::vector<std::string> targets = {"sm_90", "x86-64-v4"};
  std::string_view kind = "attention_split";
};

// A third of the keys are hidden, and from the last of several queries all of them.
void check(const Heads& heads, const std::vector<std::array<int64_t, 3>>& sizes) {
  const auto shapes = [&]<class Size>(const Size& batch, const Size& queries, const Size& keys) {
    return std::vector<std::vector<Size>>{{batch, queries, heads.depth},
                                          {batch, keys, heads.depth},
                                          {batch, keys, heads.width},
                                          {batch, queries, keys}};
  };
  Builder build;
  std::vector<Value> operands;
  for (const Shape& shape : shapes(Dim::symbol("b"), heads.queries, Dim::symbol("k"))) {
    operands.push_back(build.input(str("x{}", operands.size()), heads.dtype, shape));
  }
  const Value y = build(graph::Attention{0.5, heads.guarded}, operands);
  std::vector<Inputs> runs;
  for (const auto& [batch, queries, keys] : sizes) {
    Inputs& inputs = runs.emplace_back();
    for (const auto& shape : shapes(batch, queries, keys)) {
      inputs.push_back(random_tensor(heads.dtype, shape, 2));
    }
    for (int64_t i = 0; i < inputs[3].count(); ++i) {
      if (i % 3 == 1 || (queries > 1 && i / keys == queries - 1)) inputs[3].set_float(i, kHidden);
    }
  }
  check_step({std::move(build).finish({{"y", y}})},
             {{"x1", {2, 256, heads.depth}},
              {"x0", {2, heads.queries.constant().value_or(1), heads.depth}}},
             heads.kind, runs, heads.targets);
}

TEST(SplitAttention, IsRightForAnyNumberOfKeys) {
  check({.depth = 16, .width = 16, .targets = {"sm_90", "sm_80", "x86-64-v3", "x86-64-v4"}},
        {{0, 1, 3}, {1, 1, 0}, {2, 1, 1}, {1, 2, 17}, {1, 1, 1153}});
  check({.dtype = DType::F16, .guarded = true}, {{1, 2, 257}, {1, 1, 521}});
}

TEST(SplitAttention, SharesKeysAmongHeads) {
  check({.depth = 16, .width = 32, .queries = 3}, {{2, 3, 5}, {1, 3, 1301}});
}

TEST(SplitAttention, TakesOddHeads) {
  check({.dtype = DType::BF16, .depth = 24, .width = 40}, {{2, 1, 37}});
  check({.depth = 8, .width = 256, .guarded = true}, {{1, 2, 19}});
  check({.dtype = DType::F16, .depth = 136, .width = 256, .queries = 5}, {{1, 5, 131}});
}

TEST(SplitAttention, HasTensorCoresTakeTheHeadsOfAGroup) {
  Heads heads = {.dtype = DType::F16,
                 .guarded = true,
                 .queries = 3,
                 .targets = {"sm_90", "sm_80"},
                 .kind = "attention_split_mma"};
  check(heads, {{1, 3, 0}, {2, 3, 1}, {1, 3, 17}, {1, 3, 3089}});
  heads.depth = 128;
  heads.width = 72;
  heads.queries = 11;
  check(heads, {{2, 11, 19}, {1, 11, 293}});
}

// What is not settled is NaN where the kernel reads early.
void check_settled(int64_t keys, int64_t settled) {
  const std::vector<Tensor> inputs = {random_tensor(DType::F16, {1, 3, 32}),
                                      random_tensor(DType::F16, {1, keys, 32}),
                                      random_tensor(DType::F16, {1, keys, 32})};
  Builder build;
  std::vector<Value> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const Shape shape(input.shape().begin(), input.shape().end());
    operands.push_back(build.input(str("x{}", operands.size()), DType::F16, shape));
  }
  const Value y = build(graph::Attention{0.5}, operands);
  const graph::Module module = {std::move(build).finish({{"y", y}})};

  const auto with_caches = [&](schedule::Task task) {
    for (const kernel::Buffer& buffer : task.kernel.parameters) {
      if (buffer->shape == Shape{1, keys, 32}) task.settled[buffer] = {1, settled, 32};
    }
    return schedule::gpu::split_attention(task);
  };
  graph::Module scheduled = schedule_with(with_caches, module, {});
  int early_reads = 0;
  const auto hide = [&](Builder& builder, const graph::Node& node, std::vector<Value> arguments) {
    const auto* call = node.op.as<graph::Call>();
    for (size_t i = 0; call != nullptr && i < arguments.size(); ++i) {
      if (scheduled.kernels.at(call->kernel).parameters[i]->scope != kernel::Scope::Constant)
        continue;
      Tensor part(DType::F16, {1, keys, 32});
      part.copy_from(inputs[node.operands[i].node->position]);
      for (int64_t at = settled * 32; at < part.count(); ++at) part.set_float(at, std::nan(""));
      arguments[i] = builder(graph::Constant{part});
      ++early_reads;
    }
    return results_of(builder.add(node.op, std::move(arguments)));
  };
  scheduled.main = copy_nodes(scheduled.main, hide);
  EXPECT_EQ(early_reads, 2);
  Subject(std::move(scheduled)).expect(inputs, interpret::run(module, inputs), 2e-3);
}

TEST(SplitAttention, ReadsOnlySettledKeysBeforeItsWait) {
  check_settled(67, 47);
  check_settled(2081, 2080);
}

}  // namespace
}  // namespace lissom::gpu_test
