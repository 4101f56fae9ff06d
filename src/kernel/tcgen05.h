// Blackwell's tensor cores, whose sums lie in tensor memory: 128 rows of 512 columns of 32 bits. An
// address there is an i32, the column plus 65536 times the row.
#pragma once

#include "kernel/intrinsics.h"

namespace lissom::kernel {

std::span<const Intrinsic> tcgen05_intrinsics();

}  // namespace lissom::kernel
