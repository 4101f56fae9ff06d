#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "tools/tools.h"
#include "tools/workload.h"

namespace lissom::tools {
namespace {

constexpr int kWarmUpRuns = 3;
constexpr int kLeastRuns = 5;
constexpr int kProfileRepeats = 9;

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
