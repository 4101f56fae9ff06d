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
std::string spell_shapes(const Shapes& shapes);

struct Options {
  DeviceKind device = DeviceKind::Cpu;
  int device_index = 0;
  std::string target;            // One, or several as "sm_80,sm_90". Empty for the device at hand.
  DType precision = DType::F32;  // What f32 activations and weights are stored in.
  Shapes opt_shapes;             // The sizes to choose tiles for.
  Shapes fix_shapes;             // The only sizes to accept.

  bool equal_names = true;             // Input sizes that have one name are equal.
  std::optional<uint64_t> seed;        // Of the random operators that have none of their own.
  std::vector<std::string> keep_fp32;  // Names of nodes that a half `precision` leaves alone.
  bool allows_tf32 = false;            // On a GPU, for the factors of f32 contractions.

  std::vector<Shapes> more_opt_shapes;  // Each gets a plan, as `opt_shapes` does.
  Shapes min_shapes;                    // What sizes are expected to lie between.
  Shapes max_shapes;

  std::string operators;  // A .lir file whose graphs and kernels are named after ONNX operators.

  // Makes that entry of a decoder the whole model: "plain", "first", "prompt" or "step".
  std::string entry;

  std::optional<bool> cache;  // By default, for the compiles that take a while.
  double tune_seconds = 0;

  // Sets an option from its spelling in the C API, Python and the CLI. Throws an Error that names
  // an unknown key or a bad value.
  void set(std::string_view key, std::string_view value);

  // The same options, for each of the targets alone.
  std::vector<Options> for_each_target() const;
};

}  // namespace lissom::driver
