#include <algorithm>

#include "tools/tools.h"
#include "tools/workload.h"

namespace lissom::tools {

Timing bench(const runtime::Model& model, const NamedValues& inputs, double seconds) {
  constexpr int kWarmUpRuns = 3;
  constexpr int kLeastRuns = 5;
  Workload workload(model, inputs);
  Timing timing{.first = workload.time(1)};
  workload.time(kWarmUpRuns);

  std::vector<double> times;
  double spent = 0;
  while (spent < seconds || times.size() < kLeastRuns)
    spent += times.emplace_back(workload.time(1));
  std::ranges::sort(times);
  timing.runs = std::ssize(times);
  timing.minimum = times.front();
  timing.median = times[times.size() / 2];
  timing.p99 = times[times.size() * 99 / 100];
  timing.pipelined = workload.time(timing.runs / 4);
  const runtime::Statistics statistics = workload.context.statistics();
  timing.arena_bytes = statistics.arena_bytes;
  timing.images = statistics.images;
  timing.spilled_textures = statistics.spilled_textures;
  return timing;
}

}  // namespace lissom::tools
