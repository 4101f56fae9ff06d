#include "plan/memory.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace lissom::plan {
namespace {

bool alive_together(const Lifetime& a, const Lifetime& b) {
  return a.first <= b.last && b.first <= a.last;
}

template <class Key>
std::vector<int> positions_by(size_t count, const Key& key) {
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](int a, int b) { return key(a) < key(b); });
  return positions;
}

// The start of the lowest gap of that many bytes between stretches that are taken.
int64_t lowest_gap(std::vector<std::pair<int64_t, int64_t>> taken, int64_t bytes) {
  std::ranges::sort(taken);
  int64_t start = 0;
  for (const auto& [from, to] : taken) {
    if (from - start >= bytes) break;
    start = std::max(start, to);
  }
  return start;
}

// Large buffers choose first, and small ones fill the gaps that they leave.
std::vector<int64_t> likely_offsets(std::span<const Lifetime> lifetimes) {
  const auto order = positions_by(lifetimes.size(), [&](int i) { return -lifetimes[i].bytes; });
  std::vector<int64_t> offsets(lifetimes.size());
  for (size_t placed = 0; placed < order.size(); ++placed) {
    const Lifetime& buffer = lifetimes[order[placed]];
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const int other : std::span(order).first(placed)) {
      if (!alive_together(buffer, lifetimes[other])) continue;
      taken.emplace_back(offsets[other], offsets[other] + lifetimes[other].bytes);
    }
    offsets[order[placed]] = lowest_gap(std::move(taken), buffer.bytes);
  }
  return offsets;
}

}  // namespace

std::vector<Stacked> stack_buffers(std::span<const Lifetime> lifetimes) {
  const std::vector<int64_t> offsets = likely_offsets(lifetimes);
  // An empty buffer must come before one that starts where it does, or it would be lifted.
  const auto height = [&](int i) { return std::pair(offsets[i], lifetimes[i].bytes); };
  std::vector<Stacked> stack;
  for (const int buffer : positions_by(lifetimes.size(), height)) {
    std::vector<int> below;
    for (int i = 0; i < std::ssize(stack); ++i) {
      if (alive_together(lifetimes[buffer], lifetimes[stack[i].buffer])) below.push_back(i);
    }
    stack.push_back({buffer, std::move(below)});
  }
  return stack;
}

}  // namespace lissom::plan
