// A context's work on a CUDA stream.
#pragma once

#include "runtime/cuda/kernels.h"
#include "runtime/device.h"

namespace lissom::runtime::cuda {

std::unique_ptr<Queue> make_queue(const Kernels& kernels);

}  // namespace lissom::runtime::cuda
