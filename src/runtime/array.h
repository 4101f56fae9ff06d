// Arrays as callers hand them over. They are dense and row-major, and the caller owns their bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/device_kind.h"
#include "base/dtype.h"

namespace lissom::runtime {

struct Pointer {
  void* data = nullptr;
  DeviceKind device = DeviceKind::Cpu;  // Whose memory it is: the host's or the model's device's.
};

struct Array {
  std::string_view name;
  DType dtype = DType::F32;
  std::span<const int64_t> shape;
  Pointer pointer;
};

// A caller's CUstream, of which null is the default stream; or nothing. A CPU ignores it.
using Stream = std::optional<void*>;

}  // namespace lissom::runtime
