// Tensor maps, as the driver encodes them for a kernel's arguments.
#pragma once

#include "runtime/sized_program.h"

namespace lissom::runtime::cuda {

// A map holds its array's address, so a launch that has moved needs new ones. They are passed by
// value, and are so patched into a CUDA graph with the other arguments.
void encode_tensor_maps(SizedLaunch& launch);

}  // namespace lissom::runtime::cuda
