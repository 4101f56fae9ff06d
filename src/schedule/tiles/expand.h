// What scheduling does to a kernel that was written as loops.
#pragma once

#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::schedule {

// Puts instructions in the place of tile operations, and leaves all else as it is. Throws an Error
// if the kernel asks for something that the target does not have.
kernel::Kernel expand_tiles(const kernel::Kernel& kernel, const kernel::Target& target);

}  // namespace lissom::schedule
