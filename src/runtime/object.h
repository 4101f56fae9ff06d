// A value of any kind at run time.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/device_kind.h"
#include "base/tensor.h"

namespace lissom::runtime {

// Copies share their elements, which nothing changes once they are complete. An optional value is
// either nothing or the value itself.
struct Object {
  enum class Kind : uint8_t { Nothing, Tensor, Sequence };

  static Object of(Tensor tensor, DeviceKind device = DeviceKind::Cpu) {
    return {.kind = Kind::Tensor, .tensor = std::move(tensor), .device = device};
  }
  static Object of(std::vector<Object> items) {
    return {.kind = Kind::Sequence, .items = std::move(items)};
  }

  Kind kind = Kind::Nothing;
  Tensor tensor;  // Dense, and in the memory of `device`.
  DeviceKind device = DeviceKind::Cpu;
  std::vector<Object> items;
  // Between a caller and a run, a tensor of strings has its elements here, and no data.
  std::vector<std::string> strings;
};

struct NamedObject {
  std::string_view name;
  Object value;
};

}  // namespace lissom::runtime
