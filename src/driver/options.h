// What a user can ask of the compiler.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <optional>
#include "base/device_kind.h"
#include "base/dtype.h"

namespace lissom::driver {

// Sizes by input name.
using Shapes = std::map<std::string, std::vector<int64_t>>;

// Reads trtexec's spelling: "ids:1x128,mask:1x128".
Shapes parse_shapes(std::string_view text);

struct Options {
  DeviceKind device = DeviceKind::Cpu;
  int device_index = 0;
  std::string target;            // Empty for the device at hand.
  DType precision = DType::F32;  // What f32 activations and weights are stored in.
  Shapes opt_shapes;             // The sizes to choose tiles for.
  Shapes fix_shapes;             // The only sizes to accept.

  bool equal_names = true;             // Input sizes that have one name are equal.
  std::optional<uint64_t> seed;        // Of the random operators that have none of their own.
  std::vector<std::string> keep_fp32;  // Names of nodes that a half `precision` leaves alone.

  // Sets an option from its spelling in the C API, Python and the CLI. Throws an Error that names
  // an unknown key or a bad value.
  void set(std::string_view key, std::string_view value);
};

}  // namespace lissom::driver
