// Where arrays may start.
#pragma once

#include <cstdint>

namespace lissom::runtime {

// In bytes: what kernels assume of every array. A caller's that is aligned to less is copied.
inline constexpr int kArrayAlignment = 16;

// What the runtime gives the arrays that it places itself: whole cache lines on every device.
inline constexpr int kPlacementAlignment = 256;

inline bool is_aligned(const void* address, int alignment = kArrayAlignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

// Where the next array may start.
inline int64_t padded(int64_t bytes) {
  return (bytes + kPlacementAlignment - 1) / kPlacementAlignment * kPlacementAlignment;
}

}  // namespace lissom::runtime
