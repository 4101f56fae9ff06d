// What the mutators share.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t most);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed);
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t most, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace lissom::fuzz {

using Random = std::minstd_rand;

// A neighbour of the number, a small one, or one at the end of some range.
inline int64_t other_number(int64_t old, Random& random) {
  using Limits = std::numeric_limits<int64_t>;
  constexpr auto kEdges =
      std::to_array<int64_t>({63, 255, 65536, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 48, 1LL << 62,
                              Limits::max(), Limits::min()});
  switch (random() % 4) {
    case 0: return static_cast<int64_t>(static_cast<uint64_t>(old) + random() % 5 - 2);
    case 1: return kEdges[random() % kEdges.size()];
    case 2: return static_cast<int64_t>(random() % 32);
    default: return static_cast<int64_t>(random() % 7) - 3;
  }
}

}  // namespace lissom::fuzz
