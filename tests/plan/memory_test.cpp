#include "plan/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace lissom::plan {
namespace {

// The runtime's sweep. The result is in the order of the lifetimes.
std::vector<int64_t> offsets_for(const std::vector<Stacked>& stack,
                                 const std::vector<Lifetime>& real) {
  std::vector<int64_t> offsets(real.size());
  for (const Stacked& stacked : stack) {
    for (const int position : stacked.below) {
      const int below = stack[position].buffer;
      offsets[stacked.buffer] =
          std::max(offsets[stacked.buffer], offsets[below] + real[below].bytes);
    }
  }
  return offsets;
}

int64_t arena_for(const std::vector<Lifetime>& lifetimes) {
  const std::vector<int64_t> offsets = offsets_for(stack_buffers(lifetimes), lifetimes);
  int64_t top = 0;
  for (size_t i = 0; i < offsets.size(); ++i) top = std::max(top, offsets[i] + lifetimes[i].bytes);
  return top;
}

TEST(Memory, AChainTakesTwoBuffers) {
  std::vector<Lifetime> chain(20);
  for (int i = 0; i < 20; ++i) chain[i] = {100, i, i + 1};
  EXPECT_EQ(arena_for(chain), 200);
}

TEST(Memory, SmallBuffersShareTheRoomOfALargeOne) {
  EXPECT_EQ(arena_for({{30, 2, 3}, {100, 0, 1}, {0, 0, 4}, {30, 2, 4}, {40, 3, 4}}), 100);
}

TEST(Memory, BuffersThatAreAliveTogetherNeverOverlapAtAnySizes) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> buffers(below(30));
    for (Lifetime& buffer : buffers) {
      buffer = {below(8), below(20)};
      buffer.last = buffer.first + below(6);
    }
    const std::vector<Stacked> stack = stack_buffers(buffers);
    ASSERT_EQ(stack.size(), buffers.size());
    for (Lifetime& buffer : buffers) buffer.bytes = 1 + below(100);
    const std::vector<int64_t> offsets = offsets_for(stack, buffers);
    for (size_t i = 0; i < buffers.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first ||
                    offsets[i] + buffers[i].bytes <= offsets[j] ||
                    offsets[j] + buffers[j].bytes <= offsets[i]);
      }
    }
  }
}

}  // namespace
}  // namespace lissom::plan
