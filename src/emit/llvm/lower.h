// From a kernel's loops to LLVM IR.
#pragma once

#include "emit/llvm/code.h"
#include "kernel/kernel.h"

namespace lissom::emit::llvm {

// Writes the body of the code's function.
void lower(const kernel::Kernel& kernel, const Code& code);

}  // namespace lissom::emit::llvm
