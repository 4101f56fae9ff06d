#include "runtime/devices.h"

#include "base/error.h"
#include "runtime/cpu/device.h"
#include "runtime/cuda/device.h"
#include "runtime/opencl/device.h"

namespace lissom::runtime {

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = {cpu::describe()};
  const int gpus = cuda::count();
  for (int index = 0; index < gpus; ++index) devices.push_back(cuda::describe(index));
  for (int index = 0; index < opencl::count(); ++index) devices.push_back(opencl::describe(index));
  return devices;
}

DeviceInfo find_device(DeviceKind kind, int index) {
  const auto describe = [&] {
    if (kind == DeviceKind::Cuda) return cuda::describe(index);
    if (kind == DeviceKind::OpenCl) return opencl::describe(index);
    if (index != 0) fail("the CPU is device 0");
    return cpu::describe();
  };
  return with_context(str("the device {}:{} is not available", kind, index), describe);
}

}  // namespace lissom::runtime
