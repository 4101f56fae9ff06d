// The hardware's own operations, in one table.
#pragma once

#include "base/device_kind.h"
#include "kernel/expr.h"

namespace lissom::kernel {

struct Intrinsic {
  std::string_view name;
  std::optional<DeviceKind> device;  // None if every device has it.
  int lowest_architecture = 0;       // As Target::architecture counts.
  // The result's type; no lanes if there is none. Throws an Error for unsuitable arguments.
  Type (*check)(std::span<const Expr> operands, std::span<const int> immediates) = nullptr;
};

const Intrinsic* find_intrinsic(std::string_view name);

// Builds a checked call.
Expr intrinsic(std::string_view name, std::vector<Expr> operands = {},
               std::vector<int> immediates = {});

}  // namespace lissom::kernel
