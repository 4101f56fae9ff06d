#pragma once

#include <cstdint>
#include <string_view>

namespace lissom {

// The numbers are stored in .lsm files: add at the end.
enum class DeviceKind : uint8_t { Cpu, Cuda };

inline std::string_view to_string(DeviceKind kind) {
  return kind == DeviceKind::Cpu ? "cpu" : "cuda";
}

}  // namespace lissom
