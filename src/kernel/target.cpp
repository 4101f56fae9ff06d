#include "kernel/target.h"

#include <vector>

#include "base/error.h"

namespace lissom::kernel {

Target find_target(std::string_view name) {
  constexpr auto kCpu = DeviceKind::Cpu;
  constexpr auto kCuda = DeviceKind::Cuda;
  static const std::vector<Target> targets = {
      {"x86-64", kCpu, 1, 16, 16, 0, 0, 256 << 10},
      {"x86-64-v2", kCpu, 2, 16, 16, 0, 0, 256 << 10},
      {"x86-64-v3", kCpu, 3, 32, 16, 0, 0, 512 << 10},
      {"x86-64-v4", kCpu, 4, 64, 32, 0, 0, 1 << 20},
      {"x86-64-v4-vnni", kCpu, kVnniLevel, 64, 32, 0, 0, 1 << 20},
      {"x86-64-v4-amx", kCpu, kAmxLevel, 64, 32, 0, 0, 2 << 20},
      // It has 163 KB of shared memory, but its programs also serve every later GPU.
      {"sm_80", kCuda, 80, 16, 255, 108, 99 << 10},
      {"sm_86", kCuda, 86, 16, 255, 82, 99 << 10},
      {"sm_89", kCuda, 89, 16, 255, 128, 99 << 10},
      {"sm_90", kCuda, 90, 16, 255, 132, 227 << 10},
      {"sm_100", kCuda, 100, 16, 255, 148, 227 << 10},
      {"sm_120", kCuda, 120, 16, 255, 170, 99 << 10},
      // With the shared memory that OpenCL promises.
      {"opencl", DeviceKind::OpenCl, 1, 16, 128, 16, 32 << 10},
      {"adreno", DeviceKind::OpenCl, kImageLevel, 16, 128, 4, 32 << 10},
  };
  std::vector<std::string> names;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  fail("unknown target \"{}\"; the targets are {}", name, join(names));
}

}  // namespace lissom::kernel
