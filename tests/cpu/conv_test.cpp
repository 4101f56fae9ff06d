#include "cpu/support.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"

namespace lissom::testing {
namespace {

using graph::Value;
using kernel::Function;

constexpr double kWinogradTolerance = 1e-5;

struct Geometry {
  Tensor::Sizes window = {3, 3};
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 1;
  int64_t after = 1;
  int64_t groups = 1;

  graph::Window movement() const {
    const size_t rank = window.size();
    return {std::vector(rank, stride), std::vector(rank, dilation), Shape(rank, before),
            Shape(rank, after)};
  }
};

class Conv : public OnTarget {
 protected:
  Value image(int64_t channels) {
    return input({Dim::symbol("b"), channels, Dim::symbol("h"), Dim::symbol("w")});
  }

  // As a convolution leaves it, with the channels innermost.
  Value activation(int64_t channels) {
    const Value x = input({Dim::symbol("b"), Dim::symbol("h"), Dim::symbol("w"), channels});
    return graph::transpose(build, x, {0, 3, 1, 2});
  }

  Value conv(Value x, int64_t filters, const Geometry& geometry) {
    Tensor::Sizes shape = {filters, x.shape()[1].value() / geometry.groups};
    shape.insert(shape.end(), geometry.window.begin(), geometry.window.end());
    return build(graph::Conv{geometry.groups, geometry.movement()}, {x, weights(shape)});
  }

  Value bias_and_relu(Value x) {
    const Value bias = graph::along_axis(build, weights({x.shape()[1].value()}), 1, x.rank());
    return graph::map(build, Function::Max, graph::map(build, Function::Add, {x, bias}), 0);
  }

  static Sizes at(int64_t b, int64_t h, int64_t w) { return {{"b", b}, {"h", h}, {"w", w}}; }

  void check(Value y, std::string_view kind, const std::vector<Sizes>& cases,
             const Sizes& likely = at(1, 56, 56), double tolerance = 3e-6) {
    Compiled model = compile({y}, likely);
    ASSERT_TRUE(model.uses(kind));
    for (const Sizes& sizes : cases) model.check_at(sizes, tolerance);
  }
};
LISSOM_ON_EACH_TARGET(Conv);

TEST_P(Conv, PadsWithZeros) {
  check(bias_and_relu(conv(image(5), 19, {})), "conv",
        {at(1, 1, 1), at(2, 1, 7), at(3, 5, 2), at(2, 4, 29), at(0, 3, 3)});
}

TEST_P(Conv, IsRightOnWideImagesWhenTiledForNarrowOnes) {
  check(conv(image(5), 19, {}), "conv", {at(1, 1, 1), at(2, 4, 29)}, at(1, 7, 7));
}

TEST_P(Conv, TakesAStemOfThreeChannels) {
  check(conv(image(3), 16, {.window = {7, 7}, .stride = 2, .before = 3, .after = 3}), "conv",
        {at(1, 1, 1), at(2, 13, 10), at(2, 9, 45)}, at(1, 224, 224));
}

TEST_P(Conv, TakesStridesDilationsAndUnevenPadding) {
  check(conv(image(8), 24, {.window = {3, 2}, .stride = 2, .dilation = 3, .before = 0, .after = 4}),
        "conv", {at(1, 3, 1), at(2, 12, 9), at(2, 9, 47)}, at(1, 224, 224));
}

TEST_P(Conv, IsAMatmulWithAWindowOfOne) {
  for (const int stride : {1, 2}) {
    check(conv(image(12), 40, {.window = {1, 1}, .stride = stride, .before = 0, .after = 0}),
          "matmul", {at(1, 1, 1), at(3, 7, 5)});
  }
}

TEST_P(Conv, WritesChannelsLast) {
  const auto last = [&](Value y) {
    return graph::transpose(build, bias_and_relu(y), {0, 2, 3, 1});
  };
  check(last(conv(image(5), 19, {})), "conv", {at(2, 4, 29)});
  check(last(conv(image(32), 19, {})), "winograd", {at(2, 3, 5)}, at(1, 112, 112),
        kWinogradTolerance);
  check(last(conv(activation(19), 19, {.groups = 19})), "depthwise", {at(2, 4, 11)});
}

TEST_P(Conv, TakesGroups) {
  check(bias_and_relu(conv(image(15), 30, {.groups = 3})), "conv", {at(2, 5, 4)});
}

TEST_P(Conv, TakesOneAndThreeDimensions) {
  const Dim b = Dim::symbol("b");
  const Dim h = Dim::symbol("h");
  const Dim w = Dim::symbol("w");
  check(conv(input({b, 10, w}), 17, {.window = {3}, .stride = 2}), "conv",
        {at(1, 0, 1), at(2, 0, 31)});
  check(conv(input({b, 3, 4, h, w}), 9, {.window = {3, 2, 3}}), "conv", {at(2, 3, 5)});
}

TEST_P(Conv, TakesFiltersThatAreAnInput) {
  const Value x = image(4);
  const Value filters = input({21, 4, 3, 3});
  check(build(graph::Conv{1, Geometry().movement()}, {x, filters}), "conv", {at(2, 5, 4)});
}

TEST_P(Conv, ReadsAndWritesPartsOfTheChannels) {
  const Value both = bias_and_relu(conv(image(3), 12, {}));
  const Value more = conv(graph::slice(build, both, 1, 5, 7), 9, {});
  check(conv(build(graph::Concat{1}, {both, more}), 10, {}), "conv", {at(2, 4, 5)});
}

TEST_P(Conv, UsesLargeWinogradPatchesOnLargeImages) {
  check(bias_and_relu(conv(image(32), 35, {})), "winograd4",
        {at(1, 1, 1), at(2, 4, 4), at(1, 5, 11), at(3, 2, 3), at(0, 4, 4)}, at(1, 112, 112),
        kWinogradTolerance);
}

TEST_P(Conv, UsesWinogradWithoutPaddingAndWithMuch) {
  check(conv(image(32), 16, {.before = 0, .after = 0}), "winograd", {at(2, 3, 3), at(1, 9, 12)},
        at(1, 112, 112), kWinogradTolerance);
  check(conv(image(32), 16, {.before = 3, .after = 2}), "winograd", {at(1, 2, 4)}, at(1, 112, 112),
        kWinogradTolerance);
}

TEST_P(Conv, UsesWinogradOnGroups) {
  check(conv(image(64), 40, {.groups = 2}), "winograd", {at(2, 5, 3)}, at(1, 112, 112),
        kWinogradTolerance);
}

TEST_P(Conv, SharesManyWinogradPatchesAmongTasks) {
  check(conv(image(16), 16, {}), "winograd", {at(70, 1, 5)}, at(1, 112, 112), kWinogradTolerance);
}

TEST_P(Conv, UsesSmallWinogradPatchesOnSmallImages) {
  check(conv(image(64), 64, {}), "winograd2", {at(1, 3, 5), at(2, 1, 1)}, at(200, 2, 2));
}

TEST_P(Conv, TakesOneFilterForEachChannel) {
  for (const int channels : {3, 16, 300}) {
    check(bias_and_relu(conv(activation(channels), channels, {.groups = channels})), "depthwise",
          {at(1, 1, 1), at(2, 7, 13), at(0, 2, 2)});
  }
  check(conv(activation(24), 24,
             {.window = {5, 5}, .stride = 2, .before = 2, .after = 2, .groups = 24}),
        "depthwise", {at(1, 1, 2), at(2, 9, 23)});
}

TEST_P(Conv, PoolsWithoutCountingPadding) {
  for (const auto reducer : {kernel::Reducer::Max, kernel::Reducer::Sum}) {
    const Geometry geometry = {.stride = 2};
    check(build(graph::Pool{reducer, geometry.window, geometry.movement()}, {image(19)}), "map",
          {at(1, 1, 1), at(2, 8, 19)});
  }
}

}  // namespace
}  // namespace lissom::testing
