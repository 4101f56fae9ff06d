// Running programs through OpenCL. The devices of all platforms are numbered together, GPUs first.
#pragma once

#include "runtime/device.h"

namespace lissom::runtime::opencl {

// Zero on a machine without the library or a driver.
int count();

// Throws an Error that says why there is no such device.
DeviceInfo describe(int index);

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options);

}  // namespace lissom::runtime::opencl
