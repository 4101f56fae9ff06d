// Keeps a hand-written block inside its buffers.
#pragma once

#include "kernel/kernel.h"

namespace lissom::kernel {

// The kernel with a lookup for each index that is not proved to lie inside its axis, so that a bad
// one is clamped and fails the run. Loops are left as they are.
Kernel with_checked_indices(Kernel kernel);

}  // namespace lissom::kernel
