#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

constexpr int kWarmUpRuns = 3;
constexpr int kLeastRuns = 5;
constexpr int kProfileRepeats = 9;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// A model with its inputs and outputs in its device's memory, if they are all arrays.
class Workload {
 public:
  Workload(const runtime::Model& model, const NamedValues& inputs) : context(model) {
    const runtime::Program& program = model.program();
    if (!std::ranges::all_of(program.inputs, &runtime::Port::is_array) ||
        !std::ranges::all_of(program.outputs, &runtime::Port::is_array)) {
      objects_ = as_arguments(inputs);
      return;
    }
    for (const auto& [name, value] : inputs) {
      const Tensor& tensor = value.tensor;
      if (tensor.dtype() == DType::String)
        fail("input \"{}\" must hold numbers, not strings", name);
      const runtime::Array& input =
          this->inputs.emplace_back(allocate(name, tensor.dtype(), tensor.shape()));
      model.copy(input.pointer, {tensor.storage().get()}, tensor.bytes());
    }
  }

  // Queues a run on the default stream. Outputs keep their storage while it is large enough.
  void run() {
    if (objects_) {
      context.run_objects(*objects_);
      return;
    }
    const runtime::Stream stream(nullptr);
    const auto& ports = context.model().program().outputs;
    outputs_.resize(ports.size());
    const auto output = [&](int index, std::span<const int64_t> shape) {
      auto& [storage, room] = outputs_[index];
      if (const int64_t bytes = bytes_of(ports[index].dtype, shape); !storage || bytes > room) {
        storage = context.model().allocate(room = bytes);
      }
      return runtime::Pointer{storage.get(), context.model().device().kind};
    };
    context.run(inputs, output, stream);
  }

  // The mean time of that many runs, and of one wait for them all.
  double time(int64_t runs) {
    const Stopwatch watch;
    for (int64_t i = 0; i < runs; ++i) run();
    context.synchronize();
    return watch.seconds() / static_cast<double>(runs);
  }

  runtime::Context context;
  std::vector<runtime::Array> inputs;

 private:
  static int64_t bytes_of(DType dtype, std::span<const int64_t> shape) {
    int64_t bytes = size_of(dtype);
    for (const int64_t size : shape) bytes *= size;
    return bytes;
  }

  runtime::Array allocate(std::string_view name, DType dtype, std::span<const int64_t> shape) {
    const runtime::Model& model = context.model();
    void* data = storage_.emplace_back(model.allocate(bytes_of(dtype, shape))).get();
    return {name, dtype, shape, {data, model.device().kind}};
  }

  std::vector<std::shared_ptr<void>> storage_;
  std::vector<std::pair<std::shared_ptr<void>, int64_t>> outputs_;  // With their bytes.
  std::optional<std::vector<runtime::NamedObject>> objects_;
};

}  // namespace

Timing bench(const runtime::Model& model, const NamedValues& inputs, const BenchOptions& options) {
  if (options.kernels && !model.program().script.empty()) {
    fail(
        "--kernels cannot time a model that the host steers, by control flow or by sizes that "
        "depend on data");
  }
  Workload workload(model, inputs);
  Timing timing{.first = workload.time(1)};
  workload.time(kWarmUpRuns);

  std::vector<double> times;
  for (const Stopwatch watch; watch.seconds() < options.seconds || times.size() < kLeastRuns;) {
    times.push_back(workload.time(1));
  }
  std::ranges::sort(times);
  timing.runs = std::ssize(times);
  timing.minimum = times.front();
  timing.median = times[times.size() / 2];
  timing.p99 = times[times.size() * 99 / 100];
  timing.pipelined = workload.time(timing.runs / 4);
  timing.arena_bytes = workload.context.statistics().arena_bytes;

  if (options.kernels) {
    for (const auto& launch : workload.context.profile([&] { workload.run(); }, kProfileRepeats)) {
      timing.launches.push_back({launch.kernel, launch.origin, launch.seconds});
    }
  }
  return timing;
}

}  // namespace lissom::tools
