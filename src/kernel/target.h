// What the compiler knows about the machine that it compiles for.
#pragma once

#include <string>
#include <string_view>

#include "base/device_kind.h"

namespace lissom::kernel {

struct Target {
  std::string name;  // "x86-64-v3", "sm_90", ...
  DeviceKind device = DeviceKind::Cpu;
  int architecture = 0;     // The x86-64 level (1 to 4), or the compute capability (80, 90, ...).
  int vector_bytes = 16;    // A CPU's vector register, or a GPU thread's widest access.
  int registers = 16;       // A CPU's vector registers, or the most that a GPU thread has.
  int multiprocessors = 0;  // Of a typical GPU of this kind.
  int shared_bytes = 0;     // The most that one GPU block may have.

  bool is_gpu() const { return device != DeviceKind::Cpu; }
  bool has_dependent_launch() const { return device == DeviceKind::Cuda && architecture >= 90; }
  // With them come bulk copies and mbarriers.
  bool has_clusters() const { return device == DeviceKind::Cuda && architecture >= 90; }
};

// Throws an Error that lists the known names.
Target find_target(std::string_view name);

}  // namespace lissom::kernel
