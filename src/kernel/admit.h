// Whether a target can run a kernel of loops.
#pragma once

#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::kernel {

// Throws an Error that names what the kernel asks for and the target lacks. The kernel has threads
// if and only if the target is a GPU.
void admit(const Kernel& kernel, const Target& target);

}  // namespace lissom::kernel
