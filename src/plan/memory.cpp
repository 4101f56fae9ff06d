#include "plan/memory.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

namespace lissom::plan {
namespace {

// No gap is sought among more buffers than this, which keeps the work linear in their number.
constexpr size_t kMostNeighbours = 512;

// Finds the buffers that are alive together with another, without looking at the rest.
class Calendar {
 public:
  explicit Calendar(std::span<const Lifetime> lifetimes) : lifetimes_(lifetimes) {}

  void add(int buffer) {
    const Lifetime& life = lifetimes_[buffer];
    by_length_[std::bit_width(static_cast<unsigned>(life.last - life.first))].emplace(life.first,
                                                                                      buffer);
  }

  // Nothing if there are too many.
  std::optional<std::vector<int>> neighbours(const Lifetime& life) const {
    std::vector<int> found;
    size_t seen = 0;
    for (const auto& [bits, starts] : by_length_) {
      const auto end = starts.upper_bound(life.last);
      for (auto at = starts.lower_bound(life.first - (int64_t{1} << bits)); at != end; ++at) {
        if (++seen > kMostNeighbours) return std::nullopt;
        if (lifetimes_[at->second].last >= life.first) found.push_back(at->second);
      }
    }
    return found;
  }

 private:
  std::span<const Lifetime> lifetimes_;
  // By the bits of their lives' length, which bounds how early a neighbour starts; then by start.
  std::map<int, std::multimap<int64_t, int>> by_length_;
};

// The highest buffer at each step.
class Skyline {
 public:
  // Puts a buffer on top, and gives those that it rests on.
  std::vector<int> cover(const Lifetime& life, int buffer) {
    const auto end = split_at(life.last + 1);
    const auto first = split_at(life.first);
    std::vector<int> below;
    for (auto at = first; at != end; ++at) {
      if (at->second != kNone) below.push_back(at->second);
    }
    tops_.erase(first, end);
    tops_[life.first] = buffer;
    std::ranges::sort(below);
    below.erase(std::ranges::unique(below).begin(), below.end());
    return below;
  }

 private:
  static constexpr int kNone = -1;

  std::map<int, int>::iterator split_at(int step) {
    return tops_.emplace(step, std::prev(tops_.upper_bound(step))->second).first;
  }

  std::map<int, int> tops_ = {{0, kNone}};  // Each from its step up to the next one's.
};

template <class Key>
std::vector<int> positions_by(size_t count, const Key& key) {
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, key);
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

// Each buffer in turn takes the lowest gap that it fits.
std::vector<int64_t> place_in_order(std::span<const Lifetime> lifetimes,
                                    std::span<const int> order) {
  std::vector<int64_t> offsets(lifetimes.size());
  Calendar placed(lifetimes);
  int64_t top = 0;
  for (const int buffer : order) {
    const Lifetime& life = lifetimes[buffer];
    offsets[buffer] = top;
    if (const auto neighbours = placed.neighbours(life)) {
      std::vector<std::pair<int64_t, int64_t>> taken;
      for (const int other : *neighbours)
        taken.emplace_back(offsets[other], offsets[other] + lifetimes[other].bytes);
      offsets[buffer] = lowest_gap(std::move(taken), life.bytes);
    }
    top = std::max(top, offsets[buffer] + life.bytes);
    placed.add(buffer);
  }
  return offsets;
}

// Large buffers choose first, and small ones fill the gaps that they leave. That can strand one on
// top, so it gets the first choice in another round, and the lowest round is kept.
std::vector<int64_t> likely_offsets(std::span<const Lifetime> lifetimes) {
  constexpr size_t kMostRounds = 32;
  constexpr size_t kMostPlacements = 8192;
  if (lifetimes.empty()) return {};
  std::vector<int> order =
      positions_by(lifetimes.size(), [&](int i) { return -lifetimes[i].bytes; });
  std::vector<int64_t> best;
  int64_t lowest = 0;
  for (size_t round = std::clamp<size_t>(kMostPlacements / order.size(), 1, kMostRounds); round > 0;
       --round) {
    const std::vector<int64_t> offsets = place_in_order(lifetimes, order);
    const auto end_of = [&](int i) { return offsets[i] + lifetimes[i].bytes; };
    const auto highest = std::ranges::max_element(order, {}, end_of);
    if (best.empty() || end_of(*highest) < lowest) {
      best = offsets;
      lowest = end_of(*highest);
    }
    std::rotate(order.begin(), highest, highest + 1);
  }
  return best;
}

}  // namespace

std::vector<Stacked> stack_buffers(std::span<const Lifetime> lifetimes) {
  const std::vector<int64_t> offsets = likely_offsets(lifetimes);
  // An empty buffer must come before one that starts where it does, or it would be lifted.
  const auto height = [&](int i) { return std::pair(offsets[i], lifetimes[i].bytes); };
  std::vector<Stacked> stack;
  Skyline skyline;
  for (const int buffer : positions_by(lifetimes.size(), height)) {
    stack.push_back({buffer, skyline.cover(lifetimes[buffer], static_cast<int>(stack.size()))});
  }
  return stack;
}

}  // namespace lissom::plan
