// Running programs on NVIDIA's GPUs.
#pragma once

#include "runtime/device.h"

namespace lissom::runtime::cuda {

// Zero on a machine without a working driver.
int count();

// Throws an Error that says why there is no such GPU.
DeviceInfo describe(int index);

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options);

}  // namespace lissom::runtime::cuda
