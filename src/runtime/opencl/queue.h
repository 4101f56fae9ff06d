#pragma once

#include "runtime/device.h"
#include "runtime/opencl/kernels.h"

namespace lissom::runtime::opencl {

// By the constant's position. A texture that is too large for an image is not among them.
using ConstantImages = std::map<int, Owned<cl_mem>>;

// All that it is given must outlive it. It has no streams: a run ends before it returns.
std::unique_ptr<Queue> make_queue(const Device& device, Gpu& gpu, const Kernels& kernels,
                                  const ConstantImages& constants);

}  // namespace lissom::runtime::opencl
