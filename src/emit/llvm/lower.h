// From a kernel's loops to LLVM IR.
#pragma once

#include "emit/llvm/code.h"
#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::emit::llvm {

// Writes the body of the code's function.
void lower(const kernel::Kernel& kernel, const kernel::Target& target, const Code& code);

}  // namespace lissom::emit::llvm
