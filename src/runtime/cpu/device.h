// Running programs on the host's CPU.
#pragma once

#include "runtime/device.h"

namespace lissom::runtime::cpu {

DeviceInfo describe();

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options);

}  // namespace lissom::runtime::cpu
