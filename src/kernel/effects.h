// What a kernel does beside computing its results.
#pragma once

#include "kernel/kernel.h"

namespace lissom::kernel {

// Stores and intrinsics can write only to outputs and to the kernel's own buffers. Inline PTX that
// stands as a statement counts as writing at the addresses that it is given, or if it is given
// none, anywhere.
bool is_pure(const Kernel& kernel);

// Whether any of its statements is a call of that intrinsic.
bool runs_intrinsic(const Kernel& kernel, std::string_view name);

}  // namespace lissom::kernel
