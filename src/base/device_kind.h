#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lissom {

// The numbers are stored in .lsm files: add at the end.
enum class DeviceKind : uint8_t { Cpu, Cuda, OpenCl };

inline std::string_view to_string(DeviceKind kind) {
  if (kind == DeviceKind::OpenCl) return "opencl";
  return kind == DeviceKind::Cpu ? "cpu" : "cuda";
}

inline std::optional<DeviceKind> parse_device_kind(std::string_view name) {
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl}) {
    if (name == to_string(kind)) return kind;
  }
  return std::nullopt;
}

}  // namespace lissom
