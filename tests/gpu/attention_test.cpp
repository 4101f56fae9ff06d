#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "gpu/harness.h"
#include "graph/compose.h"
#include "graph/ops/contractions.h"

namespace lissom::gpu_test {
namespace {

using graph::Value;
using kernel::Function;

enum class Bias : uint8_t { None, ByKey, Full };

struct Case {
  DType dtype = DType::F16;
  int64_t depth = 64;
  int64_t width = 64;
  Bias bias = Bias::None;
  bool guarded = false;
  std::array<int64_t, 3> likely = {1, 128, 128};  // Batch, queries and keys.
  std::string target = "sm_90";
  bool tf32 = false;
};

constexpr int64_t kHeads = 2;

// Heads lie side by side in each token, as projections leave them.
class Attention {
 public:
  explicit Attention(const Case& which) : case_(which), subject_(function(), settings()) {
    EXPECT_TRUE(
        subject_.uses(is_half(which.dtype) || which.tf32 ? "attention_mma" : "attention_simt"));
  }

  bool uses_warpgroups() const { return subject_.uses("attention_mma_warpgroups"); }

  std::vector<Tensor> inputs(int64_t batch, int64_t queries, int64_t keys) const {
    std::vector<Tensor> tensors;
    for (const auto& shape : shapes<int64_t>(batch, queries, keys)) {
      tensors.push_back(random_tensor(case_.dtype, shape, 2));
    }
    return tensors;
  }

  void check(const std::vector<Tensor>& tensors) const {
    subject_.check(tensors, case_.tf32                  ? 1e-3
                            : case_.dtype == DType::F32 ? 2e-6
                            : case_.dtype == DType::F16 ? 1e-3
                                                        : 8e-3);
  }
  void check(int64_t batch, int64_t queries, int64_t keys) const {
    check(inputs(batch, queries, keys));
  }

 private:
  template <class Size>
  std::vector<std::vector<Size>> shapes(const Size& batch, const Size& queries,
                                        const Size& keys) const {
    std::vector<std::vector<Size>> all = {{batch, queries, kHeads, case_.depth},
                                          {batch, keys, kHeads, case_.depth},
                                          {batch, keys, kHeads, case_.width}};
    if (case_.bias != Bias::None)
      all.push_back({batch, 1, case_.bias == Bias::Full ? queries : Size(1), keys});
    return all;
  }

  Settings settings() const {
    Settings result = {.target = case_.target, .allows_tf32 = case_.tf32};
    for (const auto& shape : shapes(case_.likely[0], case_.likely[1], case_.likely[2])) {
      result.likely.emplace(std::string(1, "qkvb"[result.likely.size()]), shape);
    }
    return result;
  }

  graph::Function function() const {
    graph::Builder build;
    const Shape scores = {Dim::symbol("batch"), kHeads, Dim::symbol("queries"),
                          Dim::symbol("keys")};
    std::vector<Value> operands;
    for (const Shape& shape : shapes(scores[0], scores[2], scores[3])) {
      operands.push_back(build.input(std::string(1, "qkvb"[operands.size()]), case_.dtype, shape));
    }
    for (int i = 0; i < 3; ++i) operands[i] = transpose(build, operands[i], {0, 2, 1, 3});
    if (case_.bias != Bias::None) operands[3] = broadcast_to(build, operands[3], scores);
    const Value result = build(graph::Attention{0.2, case_.guarded}, operands);
    const Value y = map(build, Function::Mul, transpose(build, result, {0, 2, 1, 3}), 4.0);
    return std::move(build).finish({{"y", y}});
  }

  Case case_;
  Subject subject_;
};

class AttentionTest : public testing::TestWithParam<DType> {};

TEST_P(AttentionTest, FewQueries) {
  const Attention attention({.dtype = GetParam(), .likely = {6, 128, 128}});
  attention.check(2, 17, 131);
  attention.check(1, 1, 1);
  attention.check(1, 16, 128);
  attention.check(1, 3, 0);
  attention.check(1, 0, 3);
}

TEST_P(AttentionTest, ManyKeys) {
  Attention({.dtype = GetParam(), .likely = {3, 1500, 1500}}).check(1, 83, 531);
}

TEST_P(AttentionTest, LargeBatch) {
  Attention({.dtype = GetParam(), .bias = Bias::ByKey, .likely = {192, 128, 128}})
      .check(1, 131, 67);
}

TEST_P(AttentionTest, HeadSizes) {
  for (const auto& [depth, width] : {std::pair(32, 64), {128, 24}, {6, 5}}) {
    Attention({.dtype = GetParam(),
               .depth = depth,
               .width = width,
               .likely = {6, 197, 197},
               .target = "sm_86"})
        .check(1, 19, 37);
  }
}

// Of each three rows, one has its first keys masked, one its last, and one all.
TEST_P(AttentionTest, Masks) {
  constexpr int64_t kQueries = 18;
  constexpr int64_t kKeys = 150;
  const double lowest = GetParam() == DType::F16   ? -65504
                        : GetParam() == DType::F32 ? -0x1.fffffep127
                                                   : -0x1.fep127;
  for (const bool guarded : {false, true}) {
    const Attention attention(
        {.dtype = GetParam(), .depth = 32, .width = 32, .bias = Bias::Full, .guarded = guarded});
    for (const double mask : {-std::numeric_limits<double>::infinity(), lowest}) {
      std::vector<Tensor> inputs = attention.inputs(1, kQueries, kKeys);
      for (int64_t i = 0; i < kQueries * kKeys; ++i) {
        if (i / kKeys % 3 != (i % kKeys < 140 ? 1 : 0)) inputs[3].set_float(i, mask);
      }
      attention.check(inputs);
    }
  }
}

// The sizes of the heads give each width of swizzle, and several bands.
TEST(WarpgroupAttention, TakesHeadsOfAnySize) {
  for (const auto& [depth, width] : {std::pair(64, 64), {32, 128}, {44, 29}, {128, 46}}) {
    const Attention attention({.dtype = depth == 32 ? DType::BF16 : DType::F16,
                               .depth = depth,
                               .width = width,
                               .bias = depth == 64 ? Bias::ByKey : Bias::None,
                               .likely = {192, 512, 512}});
    ASSERT_TRUE(attention.uses_warpgroups()) << depth;
    attention.check(1, 65, 211);
    attention.check(1, 1, depth == 64 ? 0 : 1);
  }
}

TEST(Tf32Attention, RunsOnTensorCores) {
  Attention({.dtype = DType::F32, .bias = Bias::ByKey, .tf32 = true}).check(2, 17, 131);
  Attention({.dtype = DType::F32, .depth = 6, .width = 5, .likely = {192, 128, 128}, .tf32 = true})
      .check(1, 37, 19);
}

INSTANTIATE_TEST_SUITE_P(, AttentionTest, testing::Values(DType::F16, DType::BF16, DType::F32),
                         [](const auto& info) { return std::string(to_string(info.param)); });

}  // namespace
}  // namespace lissom::gpu_test
