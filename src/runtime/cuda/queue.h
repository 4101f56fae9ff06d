// A context's work on a CUDA stream.
#pragma once

#include "runtime/cuda/kernels.h"
#include "runtime/device.h"
#include "runtime/libraries/offloads.h"

namespace lissom::runtime::cuda {

std::unique_ptr<Queue> make_queue(const Kernels& kernels, const libraries::Offloads& offloads);

}  // namespace lissom::runtime::cuda
