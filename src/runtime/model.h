// Running compiled models.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "runtime/array.h"
#include "runtime/completion.h"
#include "runtime/devices.h"
#include "runtime/load_options.h"
#include "runtime/object.h"
#include "runtime/peaks.h"
#include "runtime/program.h"

namespace lissom::runtime {

class DecoderState;
class Device;

// A program, loaded onto its device. It is immutable: copies are cheap, and threads may share it.
// Making one throws an Error if the device is absent or cannot run the program.
class Model {
 public:
  explicit Model(Program program, const LoadOptions& options = {});
  // Takes the best program of an .lsm file that this machine can run.
  static Model load(const std::string& path, const LoadOptions& options = {});

  const Program& program() const;
  const DeviceInfo& device() const;

  // Uninitialised memory of the model's device, which may outlive the model. With a stream it is
  // taken and given back in that stream's order, which is cheap enough to do for every run.
  std::shared_ptr<void> allocate(int64_t bytes, Stream stream = {}) const;
  // Copies between the host and the model's device, and waits until that is done.
  void copy(Pointer to, Pointer from, int64_t bytes, Stream stream = {}) const;

  // A CPU's are measured, with the model's threads and on that many bytes of memory.
  Peaks peaks(int64_t working_bytes) const;

 private:
  friend class Context;
  std::shared_ptr<const Device> device_;
};

// Gives the storage for the output at that position in the program, once its shape is known.
using Allocator = std::function<Pointer(int output, std::span<const int64_t> shape)>;

struct LaunchTime {
  std::string kernel;
  std::string origin;
  double seconds = 0;
  Work work;                     // In constants.
  const Launch* step = nullptr;  // The same for each time that a loop comes to it.
};

struct Statistics {
  int64_t runs = 0;
  int64_t shapes_prepared = 0;  // Runs of a stretch whose sizes were not remembered.
  int64_t graph_replays = 0;    // Runs of a stretch that were one launch of a CUDA graph.
  int64_t arena_bytes = 0;      // What the latest run needed.
  int64_t library_calls = 0;    // Runs of a region that its library took.
  // The intermediate textures of the latest run: those that were images, and those that were too
  // large.
  int64_t images = 0;
  int64_t spilled_textures = 0;
};

// What one caller needs to run a model: an arena, a stream, and what was worked out for the shapes
// seen so far. It keeps the model alive, and serves one thread at a time.
//
// Arrays are matched by name, and outputs must not overlap inputs. A run returns when its outputs
// are ready, unless it has a stream and all its arrays are on the GPU: then it is only queued, and
// synchronize() or a later run reports a bad index that it meets. Runs happen in the order of their
// calls, whatever their streams. A program with a script is always waited for.
class Context {
 public:
  explicit Context(Model model);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  void run(std::span<const Array> inputs, const Allocator& allocate, Stream stream = {});
  // Into the caller's arrays, one for each output.
  void run(std::span<const Array> inputs, std::span<const Array> outputs, Stream stream = {});
  // On the host, with inputs and outputs in the program's order.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

  // Appends tokens to the state's caches, which are left out of the inputs and of the outputs that
  // `allocate` counts.
  void decode(DecoderState& state, bool last_token_only, std::span<const Array> inputs,
              const Allocator& allocate, Stream stream = {});

  // For inputs and outputs of any kind. The results own their memory, which is the GPU's if that
  // of any input is, and are complete.
  std::vector<Object> run_objects(std::span<const NamedObject> inputs, Stream stream = {});

  // Waits for the queued runs.
  void synchronize();
  Completion completion() const;

  // Calls `run`, which runs this context. Gives the launches that it made, in their order, and what
  // each adds to the time of a run, as the median of `repeats` tries.
  std::vector<LaunchTime> profile(const std::function<void()>& run, int repeats);

  Statistics statistics() const;
  const Model& model() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lissom::runtime
