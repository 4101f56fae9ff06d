#include "driver/plans.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/error.h"
#include "driver/backend.h"
#include "driver/compile.h"
#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/sources.h"
#include "runtime/model.h"
#include "schedule/generic.h"
#include "text/text.h"

namespace lissom::driver {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

graph::Value weights(graph::Builder& build, Tensor::Sizes shape) {
  Tensor tensor(DType::F32, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set_float(i, std::sin(static_cast<double>(i)));
  return build(graph::Constant{tensor});
}

graph::Module dense_layer(int64_t width = 64) {
  graph::Builder build;
  const graph::Value x = build.input("x", DType::F32, {Dim::symbol("b"), Dim::symbol("s"), width});
  build.set_origin("node \"dense\" (MatMul)");
  const graph::Value y = matmul(build, x, weights(build, {width, width}));
  return {std::move(build).finish({{"y", y}})};
}

Options options_of(std::initializer_list<std::pair<const char*, const char*>> settings) {
  Options options;
  for (const auto& [key, value] : settings) options.set(key, value);
  return options;
}

std::vector<Plan> plans_for(const Options& options) {
  return choose_plans(lower(dense_layer(), options, "fuse"), target_of(options), options);
}

std::vector<std::string> shapes_of(const Options& options) {
  std::vector<std::string> shapes;
  for (const Plan& plan : plans_for(options)) shapes.push_back(plan.shapes);
  return shapes;
}

TEST(Plans, AGpuGetsSomeForFewRowsAndSomeForMany) {
  EXPECT_THAT(shapes_of({.target = "x86-64-v3"}), testing::SizeIs(1));
  EXPECT_THAT(shapes_of({.target = "sm_90"}), testing::SizeIs(4));
  EXPECT_THAT(shapes_of(options_of({{"target", "sm_90"}, {"opt_shapes", "x:40x77x64"}})),
              ElementsAre("x:1x77x64", "x:3x77x64", "x:8x77x64", "x:40x77x64"));
}

TEST(Plans, AreFewerForAModelOfManyKindsOfKernel) {
  const Options options = {.target = "sm_90"};
  for (const auto& [layers, count] : {std::pair(30, 2), std::pair(70, 1)}) {
    graph::Builder build;
    graph::Value x = build.input("x", DType::F32, {Dim::symbol("b"), 1});
    for (int64_t width = 1; width <= layers; ++width)
      x = matmul(build, x, weights(build, {width, width + 1}));
    const graph::Module module = lower({std::move(build).finish({{"y", x}})}, options, "fuse");
    EXPECT_EQ(choose_plans(module, target_of(options), options).size(), count);
  }
}

TEST(Plans, KeepWithinTheExpectedShapes) {
  EXPECT_THAT(shapes_of(options_of(
                  {{"target", "sm_90"}, {"min_shapes", "x:2x1x64"}, {"max_shapes", "x:4x9x64"}})),
              ElementsAre("x:2x9x64", "x:4x9x64"));
  EXPECT_THAT(
      [] { shapes_of(options_of({{"opt_shapes", "x:5x4x64"}, {"max_shapes", "x:4x4x64"}})); },
      testing::ThrowsMessage<Error>(HasSubstr("is 5 in opt_shapes, but 4 in max_shapes")));
  EXPECT_THAT(
      [] { shapes_of(options_of({{"min_shapes", "x:5x1x64"}, {"max_shapes", "x:4x4x64"}})); },
      testing::ThrowsMessage<Error>(HasSubstr("is 5 in min_shapes, but 4 in max_shapes")));
  EXPECT_THAT([] { shapes_of(options_of({{"max_shapes", "x:4x4"}})); },
              testing::ThrowsMessage<Error>(HasSubstr("max_shapes: input \"x\" is")));
}

TEST(Plans, ACallTakesItsOwnOrTheOneWithTheNearestWork) {
  const std::vector<Plan> plans = plans_for(
      options_of({{"opt_shapes", "x:16x100x64;x:1x100x64;x:10x10x64;x:1x4x64;x:1x100x64"}}));
  ASSERT_EQ(plans.size(), 4);
  const auto taken = [&](int64_t b, int64_t s) {
    const Bindings sizes = {{Dim::symbol("b"), b}, {Dim::symbol("s"), s}};
    const auto holds = [&](const Plan& plan) { return evaluate(plan.guard, sizes) != 0; };
    return std::ranges::find_if(plans, holds)->shapes;
  };
  EXPECT_EQ(taken(0, 0), "x:1x4x64");
  EXPECT_EQ(taken(2, 10), "x:1x4x64");
  EXPECT_EQ(taken(3, 7), "x:10x10x64");
  EXPECT_EQ(taken(1, 100), "x:1x100x64");
  EXPECT_EQ(taken(4, 100), "x:10x10x64");
  EXPECT_EQ(taken(401, 1), "x:16x100x64");
  EXPECT_EQ(taken(1 << 20, 1 << 20), "x:16x100x64");
}

TEST(Plans, SharePackedWeightsAndEqualKernels) {
  const Options options =
      options_of({{"target", "x86-64-v3"}, {"opt_shapes", "x:1x960x64;x:2x480x64"}});
  const graph::Module module = lower(dense_layer(), options, "fuse");
  Backend backend(module, target_of(options), {});
  const std::vector<Plan> plans = choose_plans(module, target_of(options), options);
  const runtime::Program both = backend.build(plans).program;
  EXPECT_EQ(both.plans.size(), 2);
  EXPECT_EQ(both.code.size(), 1);
  ASSERT_EQ(both.constants.size(), 1);
  for (const Plan& plan : plans) {
    EXPECT_EQ(backend.build({&plan, 1}).program.constants.at(0).data, both.constants[0].data);
  }
}

TEST(Plans, AScriptJumpsToOne) {
  const Options options = options_of({{"opt_shapes", "x:1;x:100;x:10000"}});
  const runtime::Program program = compile(text::parse(R"(graph(%x: f32[n]) {
    %y = if(%x, %x) when=[n % 2 == 0] then=graph(%a: f32[n]) {
      %twice = add(%a, %a)
      return %twice
    } else graph(%b: f32[n]) {
      %negated = neg(%b)
      return %negated
    }
    return %y
  })"),
                                           options);
  ASSERT_EQ(program.plans.size(), 3);
  runtime::Context context(runtime::Model(program, {.poison = true}));
  for (const auto& [n, number] : {std::pair(1, 0), {10, 0}, {11, 1}, {1000, 1}, {1001, 2}}) {
    Tensor x(DType::F32, {n});
    x.set_float(n - 1, 3);
    Tensor y;
    const auto launches = context.profile([&] { y = context.run({x}).at(0); }, 1);
    EXPECT_EQ(y.get_float(n - 1), n % 2 == 0 ? 6 : -3);
    ASSERT_FALSE(launches.empty());
    const runtime::Program& loaded = context.model().program();
    for (const runtime::LaunchTime& launch : launches) {
      const auto is_it = [&](const runtime::Step& step) {
        return std::get_if<runtime::Launch>(&step) == launch.step;
      };
      const auto position = std::ranges::find_if(loaded.steps, is_it) - loaded.steps.begin();
      EXPECT_GE(position, loaded.plans[number].first_step);
      EXPECT_LT(position, loaded.plans[number].end_step);
    }
  }
}

TEST(Tf32, ReachesTheTasksOfNodesThatAreNotPinned) {
  for (const auto& [precision, pinned, allowed] :
       {std::tuple("tf32", "", true), {"tf32", "dense", false}, {"fp32", "", false}}) {
    const Options options =
        options_of({{"target", "sm_80"}, {"precision", precision}, {"keep_fp32", pinned}});
    const graph::Module module = lower(dense_layer(), options, "fuse");
    std::vector<bool> seen;
    schedule::Settings settings = schedule_settings(options);
    settings.preferred = [&](const schedule::Task& task) {
      seen.push_back(task.allows_tf32);
      return schedule::gpu::map(task);
    };
    schedule::Scheduler(module, target_of(options), settings).run(plans_for(options)[0].likely);
    EXPECT_THAT(seen, ElementsAre(allowed));
  }
}

// A convolution, a wide product and attention with the largest heads.
graph::Module hungry_layers() {
  graph::Builder build;
  const Dim b = Dim::symbol("b");
  const graph::Value image = build.input("image", DType::F32, {b, 256, 28, 28});
  const graph::Value x = build.input("x", DType::F32, {b, 256, 2048});
  const graph::Value q = build.input("q", DType::F16, {b, 8, 512, 256});
  const graph::Window window = {{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  std::vector<graph::Output> outputs = {
      {"conv", build(graph::Conv{.window = window}, {image, weights(build, {256, 256, 3, 3})})},
      {"product", matmul(build, x, weights(build, {2048, 512}))},
      {"attention", build(graph::Attention{}, {q, q, q})}};
  return {std::move(build).finish(std::move(outputs))};
}

class GpuTarget : public testing::TestWithParam<std::pair<std::string, int>> {};

TEST_P(GpuTarget, CompilesWithinItsSharedMemory) {
  const auto& [target, kilobytes] = GetParam();
  const runtime::Program program =
      compile(hungry_layers(), {.target = target, .precision = DType::F16});
  int64_t most = 0;
  for (const runtime::Step& step : program.steps) {
    const auto* launch = std::get_if<runtime::Launch>(&step);
    if (launch != nullptr) most = std::max(most, launch->shared_bytes.range().max);
  }
  EXPECT_THAT(most, testing::AllOf(testing::Gt(16 << 10), testing::Le(kilobytes << 10)));
  for (const runtime::Code& code : program.code) {
    EXPECT_THAT(code.bytes.text(), testing::StartsWith("\177ELF"));
    EXPECT_EQ(code.ptx.text().find(".target " + target) != std::string::npos,
              program.architecture < 90);
  }
}

// sm_80 has more, but its programs also run on all the others.
INSTANTIATE_TEST_SUITE_P(, GpuTarget,
                         testing::Values(std::pair("sm_80", 99), std::pair("sm_86", 99),
                                         std::pair("sm_89", 99), std::pair("sm_100", 227),
                                         std::pair("sm_120", 99)),
                         [](const auto& info) { return info.param.first; });

}  // namespace
}  // namespace lissom::driver
