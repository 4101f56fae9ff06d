// What a user can ask of the compiler.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/device_kind.h"
#include "base/dtype.h"

namespace lissom::driver {

// Sizes by input name.
using Shapes = std::map<std::string, std::vector<int64_t>>;

// Reads trtexec's spelling: "ids:1x128,mask:1x128".
Shapes parse_shapes(std::string_view text);
std::string spell_shapes(const Shapes& shapes);

// What a set of calls is expected to lie between, and to be near. Any part may be empty.
struct ShapeProfile {
  Shapes min;
  Shapes opt;
  Shapes max;
};

struct Options {
  DeviceKind device = DeviceKind::Cpu;
  int device_index = 0;
  std::string target;            // One, or several as "sm_80,sm_90". Empty for the device at hand.
  DType precision = DType::F32;  // What f32 activations and weights are stored in.
  std::vector<Shapes> opt_shapes;  // The sizes to choose tiles for. Each set gets a plan.
  Shapes fix_shapes;               // The only sizes to accept.

  bool equal_names = true;             // Input sizes that have one name are equal.
  std::optional<uint64_t> seed;        // Of the random operators that have none of their own.
  std::vector<std::string> keep_fp32;  // Names of nodes that a half `precision` leaves alone.
  bool allows_tf32 = false;            // On a GPU, for the factors of f32 contractions.

  std::vector<Shapes> min_shapes;  // What sizes are expected to lie between.
  std::vector<Shapes> max_shapes;

  std::vector<std::string> offload;  // The libraries to hand regions to. The first chooses first.
  int64_t workspace_bytes = 0;  // The most scratch memory for a region; 0 for no limit of ours.
  std::string save_regions;     // A folder to write each region to, as ONNX.

  std::string operators;  // A .lir file whose graphs and kernels are named after ONNX operators.

  // Makes that entry of a decoder the whole model: "plain", "first", "prompt" or "step".
  std::string entry;

  std::optional<bool> cache;  // By default, for the compiles that take a while.
  std::string cache_dir;      // In place of $XDG_CACHE_HOME.
  double tune_seconds = 0;

  std::vector<std::string>
      output_names;  // Values of an ONNX graph, to give instead of its outputs.

  // Sets an option from its spelling in the C API, Python and the CLI. Throws an Error that names
  // an unknown key or a bad value.
  void set(std::string_view key, std::string_view value);

  // At least one. The three lists pair up, and a list of one set serves all profiles.
  std::vector<ShapeProfile> profiles() const;
  // The first of `opt_shapes`, if there is any.
  Shapes likely_shapes() const;

  // The same options, for each of the targets alone.
  std::vector<Options> for_each_target() const;
};

}  // namespace lissom::driver
