// What the tools take and give, as plain data for the command line to show.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/form.h"
#include "base/str.h"
#include "runtime/object.h"
#include "tools/regions.h"

namespace lissom::tools {

// On the host. As arrays in a file, the items of a sequence are NAME/0, NAME/1, ...
using NamedValues = std::map<std::string, runtime::Object>;
// In the model's order.
using Outputs = std::vector<std::pair<std::string, runtime::Object>>;

// NumPy's files do not tell the narrow types apart, so this stands for any of them.
inline constexpr DType kRawByte = DType::F8E5M2;

inline runtime::Object strings_of(Tensor::Sizes shape, std::vector<std::string> texts) {
  runtime::Object strings = runtime::Object::of({DType::String, std::move(shape), nullptr});
  strings.strings = std::move(texts);
  return strings;
}

// "f32[2, 3]", "a sequence of 2" or "absent".
inline std::string type_of(const runtime::Object& value) {
  if (value.kind == runtime::Object::Kind::Nothing) return "absent";
  if (value.kind == runtime::Object::Kind::Sequence)
    return str("a sequence of {}", value.items.size());
  return str("{}{}", value.tensor.dtype(), value.tensor.shape());
}

// An ONNX file as it is written, whether or not it compiles.
struct Outline {
  int64_t opset = 0;
  std::vector<std::pair<std::string, std::string>> inputs;  // With their types.
  std::vector<std::string> outputs;
  std::map<std::string, int64_t> operators;  // With their numbers of nodes.
  std::vector<std::string> unsupported;      // Those of them that Lissom lacks.
};

struct Inspection {
  struct Port {
    std::string name;
    DType dtype;
    std::vector<std::string> shape;  // Numbers, or formulas where they are not known.
    Form form;
    bool has_default = false;
    bool is_cache = false;
  };

  // An intermediate value or a constant. Sizes are numbers, or formulas where they are not known.
  struct Allocation {
    bool is_constant = false;
    std::string bytes;
    int texel_bytes = 0;             // Of a texture.
    std::vector<std::string> image;  // Its width, height and layers.
  };

  // A launch, of a kernel or of a library.
  struct Step {
    std::string kernel;
    std::vector<std::string> nodes;
    std::vector<std::string> grid;
    int threads = 1;
    bool is_fallback = false;  // It runs only if the library before it does not.
  };

  std::string device;
  std::string target;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  int64_t kernels = 0;
  std::vector<std::string> plans;  // The shapes that each is for, if there are several.
  std::optional<int> plan;         // The one for the given shapes.
  std::vector<Step> steps;         // Of that plan, or else of the first.
  bool is_steered = false;         // The host decides which launches run, and how often.
  int64_t code_bytes = 0;
  int64_t weight_bytes = 0;
  std::optional<int64_t> arena_bytes;  // If every input's shape is known.
  std::optional<int64_t> live_bytes;   // Then also the most that its tensors hold at once.
  std::vector<Region> regions;
  std::vector<Allocation> allocations;  // Those that the plan's launches are given.
  bool has_state = false;
  std::string why_no_state;  // Of a model that has caches.
};

// In seconds, from a call until its outputs are ready.
struct Latency {
  int64_t runs = 0;
  double minimum = 0;
  double median = 0;
  double p99 = 0;
};

// On a GPU, inputs and outputs stay in its memory.
struct Timing {
  struct AtShapes {
    std::map<std::string, std::string> inputs;  // Their types.
    double first = 0;                           // The run that had never seen them before.
    Latency latency;
  };

  int callers = 1;
  std::vector<AtShapes> shapes;
  Latency latency;  // Of all callers' runs, at all shapes.
  double runs_per_second = 0;
  double pipelined = 0;  // Per run of one caller, who queues each without waiting for the last.
  // Medians of one caller, on a device that is no CPU.
  std::optional<double> enqueue;      // Until the call returns.
  std::optional<double> with_copies;  // From and to the host's memory.
  int64_t arena_bytes = 0;            // Of one caller.
  int64_t images = 0;                 // As in runtime::Statistics.
  int64_t spilled_textures = 0;
};

struct CheckRequest {
  NamedValues inputs;
  std::string shapes;  // Of the inputs to make up.
  std::optional<NamedValues> saved_outputs;
  std::optional<double> tolerance;           // By default, one that suits the precision.
  std::map<std::string, double> tolerances;  // Of the outputs that have their own.
};

struct CheckReport {
  struct Output {
    std::string name;
    std::string type;
    std::string expected_type;
    double error = 0;
    double tolerance = 0;
    bool has_nan = false;
    bool passed = true;
  };
  // A node whose values or factors are too large or too small for the f16 that they are held in.
  struct Overflow {
    std::string node;
    std::string origin;
    double peak = 0;
  };
  struct Cause {
    std::string kind;  // docs/cli.md lists them.
    std::string node;
    std::string message;
    std::vector<std::string> fused;  // The nodes of a wrong kernel.
  };

  bool passed = true;
  bool has_saved_outputs = false;
  double tolerance = 0;
  std::map<std::string, std::string> inputs;  // Their types.
  std::vector<Output> outputs;
  std::vector<Overflow> overflows;
  std::optional<Cause> cause;
  std::vector<std::string> warnings;
};

}  // namespace lissom::tools
