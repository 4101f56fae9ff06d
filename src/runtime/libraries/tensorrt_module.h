// What the runtime and a TensorRT module (src/tensorrt) know of each other.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/str.h"
#include "runtime/libraries/library.h"

namespace lissom::runtime::libraries::tensorrt {

// The major version names a family, and each family has a binary interface of its own.
// TensorRT-RTX started counting again.
inline constexpr int32_t kRtxFamily = 1;

struct Version {
  int32_t family = 0;
  int32_t minor = 0;
  int32_t patch = 0;
  int32_t build = 0;

  auto operator<=>(const Version&) const = default;
};

inline std::string name_of_family(int32_t family) {
  return family == kRtxFamily ? "TensorRT-RTX" : str("TensorRT {}", family);
}

inline std::string to_string(const Version& version) {
  return str("TensorRT{} {}.{}.{}.{}", version.family == kRtxFamily ? "-RTX" : "", version.family,
             version.minor, version.patch, version.build);
}

// TensorRT's function that makes a builder or a runtime.
using Create = void* (*)(void* logger, int32_t version);

// To be raised with any change to what crosses the border, library.h and builder.h included.
inline constexpr int kModuleInterface = 1;

// Exported as lissom_tensorrt_module.
struct Module {
  int interface;
  Version headers;
  bool serves_cpu;  // Only the tests' stand-in for TensorRT can work in the host's memory.
  std::unique_ptr<Region> (*load)(Create create_runtime, std::string_view engine,
                                  const DeviceInfo& device);
};

}  // namespace lissom::runtime::libraries::tensorrt
