// Finds accesses that leave their buffers whatever the sizes are.
#pragma once

#include "kernel/kernel.h"

namespace lissom::kernel {

// Throws a RuleError for the first access that is proved to be out of bounds in the first or the
// last step of its loops. One that may be right for some sizes or some data passes.
void check_bounds(const Kernel& kernel);

}  // namespace lissom::kernel
