// From a kernel's loops to machine code. These functions may run on many threads at once.
#pragma once

#include <string>

#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::emit {

// The bytes of a runtime::cpu::Image.
std::string compile_for_cpu(const kernel::Kernel& kernel, const kernel::Target& target);

// A cubin with one entry, named by runtime::cuda::function_name(). It takes a pointer for each
// parameter, an int32_t for each size, a pointer to an int32_t status, the int32_t to store there
// on a bad index, and its tensor maps. Its Shared buffers are dynamic shared memory, and it
// computes indices in 32 bits. `ptx` gets what later GPUs can run in its place, if the target's
// code carries forward.
std::string compile_for_cuda(const kernel::Kernel& kernel, const kernel::Target& target,
                             std::string* ptx = nullptr);
// The source that it is compiled from.
std::string cuda_source(const kernel::Kernel& kernel);

// OpenCL C, which the device's driver compiles. runtime/opencl/kernels.h says how it is called.
std::string opencl_source(const kernel::Kernel& kernel);

}  // namespace lissom::emit
