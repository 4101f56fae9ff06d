// Counts a block's arithmetic and memory traffic.
#pragma once

#include "kernel/kernel.h"

namespace lissom::kernel {

// In the sizes of the block's kernel.
Work work_of(const Block& block, bool allows_tf32);

}  // namespace lissom::kernel
