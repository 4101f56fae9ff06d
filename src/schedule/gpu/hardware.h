// What the templates know of all NVIDIA GPUs.
#pragma once

#include "kernel/target.h"

namespace lissom::schedule {

inline constexpr int kWarpSize = 32;
inline constexpr int kRegisterFile = 64 << 10;   // Of a multiprocessor.
inline constexpr int kSystemSharedBytes = 1024;  // The driver takes this much more for each block.

// How many blocks with so much shared memory fit a multiprocessor.
inline int64_t blocks_that_fit(const kernel::Target& target, int64_t shared_bytes) {
  return (target.shared_bytes + kSystemSharedBytes) / (shared_bytes + kSystemSharedBytes);
}

// Shared memory to reserve. No two blocks with the first fit a multiprocessor. The second leaves
// room for the first, and for the kernel of a norm between the two.
inline int over_half_of_shared(const kernel::Target& target) {
  return (target.shared_bytes - kSystemSharedBytes) / 2 + 128;
}
inline int under_half_of_shared(const kernel::Target& target) {
  return over_half_of_shared(target) - kSystemSharedBytes - 256;
}

}  // namespace lissom::schedule
