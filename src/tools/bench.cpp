#include <algorithm>
#include <chrono>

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

// A model with its inputs and outputs in its device's memory.
class Workload {
 public:
  Workload(const runtime::Model& model, const NamedTensors& inputs) : context(model) {
    for (const auto& [name, tensor] : inputs) {
      const runtime::Array& input =
          this->inputs.emplace_back(allocate(name, tensor.dtype(), tensor.shape()));
      model.copy(input.pointer, {tensor.storage().get()}, tensor.bytes());
    }
  }

  // Queues a run on the default stream. The first one also finds out what the outputs need.
  void run() {
    const runtime::Stream stream(nullptr);
    const auto& ports = context.model().program().outputs;
    outputs_.resize(ports.size());
    const auto output = [&](int index, std::span<const int64_t> shape) {
      if (!outputs_[index]) outputs_[index] = allocate("", ports[index].dtype, shape).pointer;
      return *outputs_[index];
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
  runtime::Array allocate(std::string_view name, DType dtype, std::span<const int64_t> shape) {
    int64_t bytes = size_of(dtype);
    for (const int64_t size : shape) bytes *= size;
    const runtime::Model& model = context.model();
    void* data = storage_.emplace_back(model.allocate(bytes)).get();
    return {name, dtype, shape, {data, model.device().kind}};
  }

  std::vector<std::shared_ptr<void>> storage_;
  std::vector<std::optional<runtime::Pointer>> outputs_;
};

}  // namespace

Timing bench(const runtime::Model& model, const NamedTensors& inputs, const BenchOptions& options) {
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
    for (const auto& launch : workload.context.profile(workload.inputs, kProfileRepeats)) {
      timing.launches.push_back({launch.kernel, launch.origin, launch.seconds});
    }
  }
  return timing;
}

}  // namespace lissom::tools
