// What the tools take and give, as plain data for the command line to show.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace lissom::tools {

using NamedTensors = std::map<std::string, Tensor>;

struct Inspection {
  struct Port {
    std::string name;
    DType dtype;
    std::vector<std::string> shape;  // Numbers, or formulas where they are not known.
  };

  std::string device;
  std::string target;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  int64_t kernels = 0;
  int64_t launches = 0;
  int64_t code_bytes = 0;
  int64_t weight_bytes = 0;
  std::optional<int64_t> arena_bytes;  // If every input's shape is known.
};

struct BenchOptions {
  double seconds = 1;    // How long to time for, after warming up.
  bool kernels = false;  // Whether to time each launch too.
};

// Times are in seconds. On a GPU, inputs and outputs stay in its memory.
struct Timing {
  struct Launch {
    std::string kernel;
    std::string origin;
    double seconds;
  };

  int64_t runs = 0;
  double first = 0;  // At a shape never seen before.
  double minimum = 0;
  double median = 0;  // From the call until the outputs are ready.
  double p99 = 0;
  double pipelined = 0;  // Per run, when each is queued without waiting for the one before.
  int64_t arena_bytes = 0;
  std::vector<Launch> launches;
};

}  // namespace lissom::tools
