#include <algorithm>
#include <unordered_map>

#include "graph/origin.h"
#include "tools/tools.h"
#include "tools/workload.h"

namespace lissom::tools {
namespace {

double peak_for(int factor_bits, const runtime::Peaks& peaks) {
  switch (factor_bits) {
    case 8: return peaks.int8;
    case 16: return peaks.half;
    case kTf32Bits: return peaks.tf32;
    case 64: return peaks.f64;
    default: return peaks.f32;
  }
}

Profile::Launch describe(const runtime::LaunchTime& time) {
  Profile::Launch launch{.kernel = time.kernel, .origin = time.origin};
  for (const std::string_view name : graph::node_names(time.origin))
    launch.nodes.emplace_back(name);
  return launch;
}

void add_call(Profile::Cost& cost, const runtime::LaunchTime& time, const runtime::Peaks& peaks) {
  const auto flops = static_cast<double>(time.work.flops.value());
  const auto bytes = static_cast<double>(time.work.bytes.value());
  const double computing = flops / peak_for(time.work.factor_bits, peaks);
  const double moving = bytes / peaks.bytes;
  cost += {.calls = 1,
           .seconds = time.seconds,
           .flops = flops,
           .bytes = bytes,
           .compute_seconds = computing > moving ? computing : 0,
           .memory_seconds = computing > moving ? 0 : moving};
}

// Scripts and plans have weights that a run does not touch.
int64_t working_bytes(const runtime::Context& context,
                      const std::vector<runtime::LaunchTime>& times) {
  const runtime::Program& program = context.model().program();
  int64_t held = context.statistics().arena_bytes;
  for (const SharedBytes& constant : program.constants) held += std::ssize(constant.text());
  int64_t touched = 0;
  int64_t largest = 0;
  for (const runtime::LaunchTime& time : times) {
    touched += time.work.bytes.value();
    largest = std::max(largest, time.work.bytes.value());
  }
  return std::max(std::min(held, touched), largest);
}

}  // namespace

Profile profile(const runtime::Model& model, const NamedValues& inputs, int repeats) {
  Workload workload(model, inputs);
  workload.time(2);  // The second run at a shape builds a GPU's graph.
  const std::vector<runtime::LaunchTime> times =
      workload.context.profile([&] { workload.run(); }, repeats);
  Profile profile{.device = model.device().name, .run_seconds = workload.time(repeats)};
  profile.peaks = model.peaks(working_bytes(workload.context, times));

  std::unordered_map<const runtime::Launch*, size_t> positions;
  for (const runtime::LaunchTime& time : times) {
    const auto [entry, is_new] = positions.try_emplace(time.step, profile.launches.size());
    if (is_new) profile.launches.push_back(describe(time));
    profile.calls.push_back({entry->second, time.seconds});
    add_call(profile.launches[entry->second].cost, time, profile.peaks);
    add_call(profile.total, time, profile.peaks);
  }
  return profile;
}

}  // namespace lissom::tools
