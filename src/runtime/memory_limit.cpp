#include "runtime/memory_limit.h"

#include "base/error.h"

namespace lissom::runtime {

int64_t memory_limit(const LoadOptions& options, const DeviceInfo& device) {
  return options.memory_limit > 0 ? options.memory_limit : device.memory_bytes;
}

void require_memory(int64_t bytes, const LoadOptions& options, const DeviceInfo& device) {
  const int64_t limit = memory_limit(options, device);
  if (bytes <= limit) return;
  fail("at these sizes a run needs at least {} bytes of memory, and {} {}", bytes,
       options.memory_limit > 0 ? "memory_limit is" : "the device has", limit);
}

}  // namespace lissom::runtime
