// What fusion stores, and where. Each case must also keep its meaning at awkward sizes.
#include <gmock/gmock.h>

#include "graph/ops/storage.h"
#include "passes/passes.h"
#include "passes/same_meaning.h"
#include "text/text.h"

namespace lissom {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

graph::Module fused(std::string_view source) {
  const graph::Module before = text::parse(source);
  graph::Module after = passes::fuse(before.main);
  graph::verify(after);
  EXPECT_GT(expect_same_meaning(before, after), 0);
  return after;
}

// The operation that each kernel is built around, in the order of the calls.
std::vector<std::string> kernels(const graph::Module& module) {
  std::vector<std::string> names;
  for (const auto& node : module.main.nodes) {
    if (const auto* call = node->op.as<graph::Call>()) {
      names.push_back(call->kernel.substr(0, call->kernel.rfind('_')));
    }
  }
  return names;
}

std::vector<std::string> allocations(const graph::Module& module) {
  std::vector<std::string> types;
  for (const auto& node : module.main.nodes) {
    if (node->op.as<graph::Alloc>() != nullptr) types.push_back(to_string(node->results[0]));
  }
  return types;
}

TEST(Fuse, AnEpilogueGoesThroughBranchesAndReshapes) {
  const auto module = fused(R"(graph(%x: f32[n, 3], %w: f32[3, 4], %skip: f32[2, n, 2]) {
    %p = matmul(%x, %w)
    %gate = sigmoid(%p)
    %silu = mul(%p, %gate)
    %heads = reshape(%silu) shape=[n, 2, 2]
    %moved = transpose(%heads) perm=[1, 0, 2]
    %y = add(%moved, %skip)
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("matmul"));
}

TEST(Fuse, AnEpilogueStopsBeforeMixingElements) {
  const auto module = fused(R"(graph(%x: f32[n, 3], %w: f32[3, n]) {
    %p = matmul(%x, %w)
    %t = transpose(%p) perm=[1, 0]
    %y = sub(%p, %t)
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("matmul", "map"));
}

TEST(Fuse, TheLaterOfTwoAnchorsTakesTheirSum) {
  const auto module = fused(R"(graph(%x: f32[n, 3], %u: f32[3, 2], %w: f32[3, 2]) {
    %a = matmul(%x, %u)
    %b = matmul(%x, %w)
    %y = sub(%a, %b)
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("matmul", "matmul"));
}

TEST(Fuse, ReductionsOfOneRowShareAKernel) {
  const auto module = fused(R"(graph(%x: f32[n, k]) {
    %top = reduce(%x) reducer=max axes=[1]
    %tops = broadcast(%top) shape=[n, k]
    %shifted = sub(%x, %tops)
    %e = exp(%shifted)
    %sum = reduce(%e) reducer=sum axes=[1]
    %sums = broadcast(%sum) shape=[n, k]
    %y = div(%e, %sums)
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("map"));
}

TEST(Fuse, AReductionIsNotRepeatedForOtherRows) {
  const auto module = fused(R"(graph(%x: f32[n, k]) {
    %sum = reduce(%x) reducer=sum axes=[1]
    %sums = broadcast(%sum) shape=[n, k]
    %centred = sub(%x, %sums)
    %y = reduce(%centred) reducer=sum axes=[0]
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("map", "reduce"));
}

TEST(Fuse, ConvolutionsWriteIntoAChannelsLastConcat) {
  const auto module = fused(R"(graph(%x: f32[n, 1, w]) {
    %u = f32[2, 1, 1] {1, 2}
    %a = conv(%x, %u) strides=[1] dilations=[1] before=[0] after=[0]
    %v = f32[1, 2, 1] {3, 4}
    %b = conv(%a, %v) strides=[1] dilations=[1] before=[0] after=[0]
    %both = concat(%a, %b) axis=1
    %z = f32[1, 3, 1] {5, 6, 7}
    %y = conv(%both, %z) strides=[1] dilations=[1] before=[0] after=[0]
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("conv", "conv", "conv"));
  EXPECT_THAT(allocations(module), ElementsAre("f32[n, w, 3]", "f32[n, 1, w]"));
}

TEST(Fuse, AValueThatIsInAConcatTwiceIsCopiedOnce) {
  const auto module = fused(R"(graph(%x: f32[n, 3], %w: f32[3, 2]) {
    %p = matmul(%x, %w)
    %y = concat(%p, %x, %p) axis=1
    return %y
  })");
  EXPECT_THAT(kernels(module), ElementsAre("matmul", "input", "matmul"));
  EXPECT_THAT(allocations(module), ElementsAre("f32[n, 7]"));
}

TEST(Fuse, EachOutputHasItsOwnStorage) {
  const auto module = fused(R"(graph(%x: f32[n]) {
    %y = exp(%x)
    return a = %y, b = %y, c = %x
  })");
  EXPECT_EQ(allocations(module).size(), 3);
}

TEST(Fuse, HalfPrecisionSparesStatisticsMasksAndOutputs) {
  const graph::Module module = passes::fuse(text::parse(R"(
    graph(%x: f32[n, 3], %w: f32[3, 2], %mask: f32[n, 2]) {
      %bias = exp(%mask)
      %p = matmul(%x, %w)
      %hidden = add(%p, %bias)
      %sum = reduce(%hidden) reducer=sum axes=[1]
      %row = transpose(%sum) perm=[1, 0]
      %y = mul(%hidden, %bias)
      return %row, %y
    })")
                                                .main,
                                            DType::F16);
  EXPECT_THAT(allocations(module), ElementsAre("f32[n, 2]", "f16[n, 3]", "f16[3, 2]", "f16[n, 2]",
                                               "f32[n, 1]", "f32[1, n]", "f32[n, 2]"));
}

TEST(Fuse, HalfPrecisionSparesMaskedScores) {
  const graph::Module module = passes::fuse(text::parse(R"(
    graph(%q: f32[n, 3], %k: f32[3, 2], %mask: f32[n, 2]) {
      %scores = matmul(%q, %k)
      %masked = add(%scores, %mask)
      %top = reduce(%masked) reducer=max axes=[1]
      return %top
    })")
                                                .main,
                                            DType::F16);
  EXPECT_THAT(allocations(module), ElementsAre("f16[n, 3]", "f16[3, 2]", "f32[n, 2]", "f32[n, 1]"));
}

TEST(Fuse, ANarrowedConcatRoundsNothingThatOthersRead) {
  const graph::Module module = passes::fuse(text::parse(R"(
    graph(%x: f32[n, 3], %w: f32[3, 2], %t: f32[n, 1]) {
      %p = matmul(%x, %w)
      %angle = exp(%t)
      %both = concat(%p, %angle) axis=1
      %y = tanh(%both)
      %z = sin(%angle)
      return %y, %z
    })")
                                                .main,
                                            DType::F16);
  EXPECT_THAT(allocations(module), ElementsAre("f16[n, 3]", "f16[3, 2]", "f16[n, 3]", "f32[n, 1]",
                                               "f32[n, 3]", "f32[n, 1]"));
}

TEST(Fuse, SizesBecomeTheKernelsOwnSymbols) {
  const auto module = fused(R"(graph(%x: f32[n]) {
    %even = slice(%x) axis=0 start=0 count=(n + 1)//2 step=2
    %y = exp(%even)
    return %y
  })");
  EXPECT_THAT(text::print(module), HasSubstr("sizes=[n, (n + 1)//2]"));
}

}  // namespace
}  // namespace lissom
