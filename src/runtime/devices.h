// The devices of this machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/device_kind.h"
#include "runtime/texture.h"

namespace lissom::runtime {

struct DeviceInfo {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;
  std::string name;      // As its maker calls it.
  std::string target;    // The best one to compile for: "x86-64-v3", "sm_90", ...
  int architecture = 0;  // The x86-64 level, or the compute capability.
  int processors = 0;    // CPUs that this thread may run on, or a GPU's multiprocessors.
  int64_t memory_bytes = 0;
  ImageRules images;
};

// The CPU, then each GPU.
std::vector<DeviceInfo> list_devices();

// Throws an Error that says why the device is absent.
DeviceInfo find_device(DeviceKind kind, int index = 0);

}  // namespace lissom::runtime
