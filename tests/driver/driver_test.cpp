#include <gmock/gmock.h>

#include "base/error.h"
#include "driver/compile.h"
#include "driver/likely_sizes.h"
#include "emit/emit.h"
#include "graph/builder.h"
#include "runtime/model.h"
#include "text/text.h"

namespace lissom::driver {
namespace {

auto fails_with(const std::string& message) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(message));
}

graph::Module two_layers() {
  return text::parse(R"(graph(%x: f32[n, 2]) {
    %u = f32[2, 2] {1, 2, 3, 4}
    %a = matmul(%x, %u)
    %w = f32[2, 2] {5, 6, 7, 8}
    %y = matmul(%a, %w)
    return %y
  })");
}

TEST(Shapes, AreReadAsPeopleTypeThem) {
  const Shapes wanted = {{"x:0", {1, 128}}, {"mask", {0}}, {"s", {}}};
  EXPECT_EQ(parse_shapes("x:0:1x128,mask:0,s:scalar"), wanted);
  EXPECT_EQ(parse_shapes(" 'x:0' : 1 X 128 , mask:0, s:,\r\n"), wanted);
  EXPECT_EQ(parse_shapes(""), Shapes());
}

TEST(Shapes, ThatAreWrongAreNamed) {
  EXPECT_THAT([] { parse_shapes("1x128"); }, fails_with("\"1x128\" is not a shape"));
  EXPECT_THAT([] { parse_shapes("x:1x-1"); }, fails_with("\"-1\" in \"x:1x-1\" is not a size"));
  EXPECT_THAT([] { parse_shapes("x:1,x:2"); }, fails_with("given twice"));
}

TEST(Options, ThatAreWrongAreNamed) {
  Options options;
  EXPECT_THAT([&] { options.set("speed", "high"); }, fails_with("unknown option \"speed\""));
  EXPECT_THAT([&] { options.set("target", "sm_7"); }, fails_with("the targets are x86-64, "));
  options.device = DeviceKind::Cuda;
  options.set("target", "x86-64");
  EXPECT_THAT([&] { compile(two_layers(), options); }, fails_with("not one of the device cuda"));
}

TEST(Hints, MustFitTheInputs) {
  const graph::Module module = two_layers();
  const auto hint = [&](const char* text) { return likely_sizes(module.main, parse_shapes(text)); };
  EXPECT_EQ(hint("x:7x2").at(Dim::symbol("n")), 7);
  EXPECT_THAT([&] { hint("x:7x3"); }, fails_with("input \"x\" is f32[n, 2]"));
  EXPECT_THAT([&] { hint("y:7x2"); }, fails_with("no input \"y\"; its inputs are x"));
}

TEST(Hints, AreNotNeededForManyUnknownAxes) {
  EXPECT_NO_THROW(compile(text::parse(R"(graph(%x: f32[a, b, c, d, e, f, g, h, i, j]) {
    %s = reduce(%x) reducer=sum axes=[0]
    %y = reduce(%s) reducer=sum axes=[1]
    return %y
  })"),
                          {}));
}

TEST(Pipeline, EqualLayersShareAKernel) { EXPECT_EQ(lower(two_layers(), {}).kernels.size(), 1); }

TEST(Pipeline, GoesOnFromTheTextOfAnyStage) {
  Tensor x(DType::F32, {1, 2});
  x.set_float(1, 1);
  for (const char* stage : {"import", "attention", "simplify", "fuse", "schedule"}) {
    SCOPED_TRACE(stage);
    const std::string source = text::print(lower(two_layers(), {}, stage));
    runtime::Context context{runtime::Model(compile(text::parse(source), {}))};
    const Tensor y = context.run({x}).at(0);
    EXPECT_EQ(y.get_float(0), 3 * 5 + 4 * 7);
    EXPECT_EQ(y.get_float(1), 3 * 6 + 4 * 8);
  }
}

TEST(Pipeline, VerifiesAfterEachPassIfAskedAndElseOnceAtTheEnd) {
  const auto broken = [] {
    graph::Builder build;
    build.input("x", DType::F32, {1});
    const graph::Value twin = build.input("x", DType::F32, {1});
    return graph::Module{.main = std::move(build).finish({{"y", twin}})};
  };
  constexpr const char* kSetting = "LISSOM_VERIFY_PASSES";
  unsetenv(kSetting);
  EXPECT_NO_THROW(lower(broken(), {}));
  EXPECT_THAT([&] { compile(broken(), {}); }, fails_with("two inputs are named"));
  setenv(kSetting, "1", 1);  // As for all other tests.
  EXPECT_THAT([&] { lower(broken(), {}); }, fails_with("after the pass inline: two inputs"));
}

TEST(Pipeline, ListsItsStagesForAnUnknownOne) {
  EXPECT_THAT([] { lower(two_layers(), {}, "link"); }, fails_with("the stages are import, "));
}

TEST(HandWritten, LoopsForOneDeviceAreRefusedOnTheOther) {
  EXPECT_THAT([] { compile(lower(two_layers(), {}), {.target = "sm_90"}); },
              fails_with("it is for a CPU, but the target is sm_90"));
  const auto for_gpu = [] { return lower(two_layers(), {.target = "sm_90"}); };
  EXPECT_THAT([&] { compile(for_gpu(), {}); },
              fails_with("it is for a GPU, but the target is x86"));
}

TEST(HandWritten, ABlockIsRectangular) {
  constexpr std::string_view kSource = R"(graph(%x: f32[n]) { return %x }
    kernel running[n](input x: f32[n], output y: f32[n]) {
      block i < n {
        index j < i + 1
        y[i] = reduce<sum>(j; x[j])
      }
    })";
  EXPECT_THAT([&] { text::parse(kSource); }, fails_with("j cannot depend on the index i"));
}

TEST(HandWritten, AChecksMessageMayHoldBraces) {
  runtime::Context context{runtime::Model(compile(text::parse(R"(graph(%x: f32[n]) {
    check() that=(n < 3) message="{} is not in {0, 1, 2}" values=[n]
    return %x
  })"),
                                                  {}))};
  EXPECT_THAT([&] { context.run({Tensor(DType::F32, {5})}); }, fails_with("5 is not in {0, 1, 2}"));
}

TEST(LargeSizes, AreMultipliedInSixtyFourBitsOnAGpu) {
  const graph::Module module = lower(text::parse(R"(graph(%x: f32[n]) {
    %y = sizes() type=i64 shape=[] elements=[2000000000*n]
    return %y
  })"),
                                     {.target = "sm_90"});
  EXPECT_THAT(emit::cuda_source(module.kernels.begin()->second), testing::HasSubstr("(i64)1 * "));
}

}  // namespace
}  // namespace lissom::driver
