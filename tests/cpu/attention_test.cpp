#include <cmath>
#include <limits>

#include "base/str.h"
#include "cpu/support.h"
#include "graph/ops/contractions.h"

namespace lissom::testing {
namespace {

using graph::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Attention : public OnTarget {
 protected:
  // The shape of `mask`, if there is one, broadcasts to [b, s, t].
  Compiled attention(const Dim& depth, const Dim& width, const Shape& mask = {},
                     bool guarded = false, int64_t likely_queries = 128) {
    std::vector operands = {input({b, s, depth}), input({b, t, depth}), input({b, t, width})};
    if (!mask.empty()) operands.push_back(graph::broadcast_to(build, input(mask), {b, s, t}));
    const Value result = build(graph::Attention{.scale = 0.75, .guarded = guarded}, operands);
    Compiled model =
        compile({result}, {{"b", 12}, {"s", likely_queries}, {"t", 128}, {"d", 64}, {"e", 64}});
    EXPECT_TRUE(model.uses("attention"));
    return model;
  }

  static Sizes at(int64_t b, int64_t s, int64_t t) { return {{"b", b}, {"s", s}, {"t", t}}; }

  Dim b = Dim::symbol("b");
  Dim s = Dim::symbol("s");
  Dim t = Dim::symbol("t");
};
LISSOM_ON_EACH_TARGET(Attention);

TEST_P(Attention, TakesAnyNumberOfQueriesAndKeys) {
  Compiled model = attention(4, 5);
  for (const Sizes& sizes : {at(0, 2, 2), at(1, 0, 2), at(2, 3, 0), at(2, 1, 1), at(2, 17, 7),
                             at(1, 2, 73), at(1, 3, 211), at(2, 131, 3)}) {
    model.check_at(sizes);
  }
}

TEST_P(Attention, TakesHeadsOfAnySize) {
  for (const auto& [depth, width] : {std::pair(32, 32), {19, 3}}) {
    SCOPED_TRACE(str("depth {}, width {}", depth, width));
    attention(depth, width).check_at(at(2, 5, 9));
  }
  Compiled model = attention(Dim::symbol("d"), Dim::symbol("e"));
  for (const auto& [depth, width] : {std::pair(0, 2), {2, 0}, {1, 1}, {17, 21}}) {
    model.check_at({{"b", 2}, {"s", 3}, {"t", 7}, {"d", depth}, {"e", width}});
  }
}

TEST_P(Attention, IsRightForManyQueriesWhenTiledForOne) {
  attention(4, 4, {}, false, 1).check_at(at(2, 75, 5));
}

TEST_P(Attention, AddsABiasForEachKeyOrEachPair) {
  attention(4, 4, {b, 1, t}).check_at(at(2, 19, 11));
  attention(4, 4, {1, s, t}).check_at(at(2, 19, 11));
}

TEST_P(Attention, KeepsLargeLogitsFromOverflowing) {
  Compiled model = attention(4, 4, {b, s, t});
  std::vector<Tensor> inputs = model.random_inputs(at(1, 5, 200));
  inputs[3] = random_tensor(DType::F32, inputs[3].shape(), 300);
  model.check(inputs, 1e-4);
}

// Query i cannot see the first 50 * i keys, so the last one sees none.
std::vector<Tensor> masked_inputs(const Compiled& model, double hidden) {
  constexpr int kKeys = 200;
  std::vector<Tensor> inputs = model.random_inputs({{"b", 1}, {"s", 5}, {"t", kKeys}});
  for (int i = 0; i < inputs[3].count(); ++i) {
    inputs[3].set_float(i, i % kKeys < 50 * (i / kKeys) ? hidden : 0);
  }
  return inputs;
}

TEST_P(Attention, GivesNanWhereAllKeysAreMasked) {
  Compiled model = attention(4, 3, {b, s, t});
  const std::vector<Tensor> inputs = masked_inputs(model, -kInfinity);
  model.check(inputs);
  const Tensor result = model.run(inputs)[0];
  EXPECT_TRUE(std::isfinite(result.get_float(11)));
  EXPECT_TRUE(std::isnan(result.get_float(12)));
}

TEST_P(Attention, GivesZerosThereWhenGuarded) {
  Compiled model = attention(4, 3, {b, s, t}, true);
  std::vector<Tensor> inputs = masked_inputs(model, -kInfinity);
  inputs[3].set_float(7, std::nan(""));
  model.check(inputs);
  const Tensor result = model.run(inputs)[0];
  EXPECT_EQ(result.get_float(0), 0);
  EXPECT_NE(result.get_float(3), 0);
  EXPECT_EQ(result.get_float(12), 0);
}

TEST_P(Attention, AveragesWhereAllKeysHaveTheLeastFiniteBias) {
  Compiled model = attention(4, 3, {b, s, t});
  model.check(masked_inputs(model, std::numeric_limits<float>::lowest()));
}

TEST_P(Attention, ReadsHeadsOutOfOneProjection) {
  const Value projected = input({b, s, 3 * 2 * 8});
  std::vector<Value> operands;
  for (int i = 0; i < 3; ++i) {
    const Value part = graph::slice(build, projected, 2, 16 * i, 16);
    operands.push_back(
        graph::transpose(build, graph::reshape(build, part, {b, s, 2, 8}), {0, 2, 1, 3}));
  }
  const Value heads = graph::transpose(build, build(graph::Attention{}, operands), {0, 2, 1, 3});
  Compiled model = compile({graph::reshape(build, heads, {b, s, 16})});
  ASSERT_TRUE(model.uses("attention"));
  model.check_at({{"b", 2}, {"s", 18}});
}

}  // namespace
}  // namespace lissom::testing
