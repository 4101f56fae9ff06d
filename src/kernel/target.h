// What the compiler knows about the machine that it compiles for.
#pragma once

#include <string>
#include <string_view>

#include "base/device_kind.h"

namespace lissom::kernel {

// The levels of CPUs go on after x86-64-v4, and each has all that those below it have.
inline constexpr int kVnniLevel = 5;  // Sums of products of bytes, in vectors.
inline constexpr int kAmxLevel = 6;   // Products of tiles of bytes or of bf16.
// The level of the OpenCL devices that have images. Every device has level 1.
inline constexpr int kImageLevel = 2;

struct Target {
  std::string name;  // "x86-64-v3", "sm_90", ...
  DeviceKind device = DeviceKind::Cpu;
  int architecture = 0;     // The x86-64 level (1 to 6), or the compute capability (80, 90, ...).
  int vector_bytes = 16;    // A CPU's vector register, or a GPU thread's widest access.
  int registers = 16;       // A CPU's vector registers, or the most that a GPU thread has.
  int multiprocessors = 0;  // Of a typical GPU of this kind.
  int shared_bytes = 0;     // The most that one GPU block may have.
  int cache_bytes = 0;      // The second-level cache of one core of a CPU.

  bool is_gpu() const { return device != DeviceKind::Cpu; }
  // Threads run in groups of 32, which can exchange registers.
  bool has_warps() const { return device == DeviceKind::Cuda; }
  bool has_textures() const { return device == DeviceKind::OpenCl && architecture >= kImageLevel; }
  bool has_vnni() const { return !is_gpu() && architecture >= kVnniLevel; }
  bool has_amx() const { return !is_gpu() && architecture >= kAmxLevel; }
  bool has_dependent_launch() const { return device == DeviceKind::Cuda && architecture >= 90; }
  // With them come bulk copies and mbarriers.
  bool has_clusters() const { return device == DeviceKind::Cuda && architecture >= 90; }
};

// Throws an Error that lists the known names.
Target find_target(std::string_view name);

}  // namespace lissom::kernel
