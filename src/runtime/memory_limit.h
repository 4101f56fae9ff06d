// Refuses a run before it takes too much memory, which a system may promise and then not have.
#pragma once

#include <cstdint>

#include "runtime/devices.h"
#include "runtime/load_options.h"

namespace lissom::runtime {

// The option's, or else all that the device has.
int64_t memory_limit(const LoadOptions& options, const DeviceInfo& device);

// Throws an Error if a run that needs that many bytes would pass the limit.
void require_memory(int64_t bytes, const LoadOptions& options, const DeviceInfo& device);

}  // namespace lissom::runtime
