#pragma once

#include "runtime/opencl/gpu.h"
#include "runtime/peaks.h"

namespace lissom::runtime::opencl {

// OpenCL does not tell what a device can do, so this times a copy and a kernel of products. Only
// f32 is timed, in which kernels multiply the half types too.
Peaks measure_peaks(Gpu& gpu, int64_t working_bytes);

}  // namespace lissom::runtime::opencl
