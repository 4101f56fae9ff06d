#include <algorithm>
#include <future>
#include <list>

#include "base/stopwatch.h"
#include "tools/tools.h"
#include "tools/workload.h"

namespace lissom::tools {
namespace {

using Times = std::vector<double>;

constexpr int64_t kWarmUpRounds = 3;

Latency summarize(Times times) {
  std::ranges::sort(times);
  return {std::ssize(times), times.front(), times[times.size() / 2],
          times[times.size() * 99 / 100]};
}

void append(Times& to, const Times& more) { to.insert(to.end(), more.begin(), more.end()); }

Times joined(const std::vector<Times>& parts) {
  Times all;
  for (const Times& part : parts) append(all, part);
  return all;
}

// For each set of inputs. Every set is run equally often.
std::vector<Times> call_for(Workload& workload, double seconds) {
  constexpr size_t kLeastRounds = 5;
  std::vector<Times> times(workload.sets());
  for (const Stopwatch watch; watch.seconds() < seconds || times[0].size() < kLeastRounds;) {
    for (Times& of_a_set : times) of_a_set.push_back(workload.time(1));
  }
  return times;
}

std::vector<Times> call_together(std::list<Workload>& callers, double seconds) {
  std::vector<std::future<std::vector<Times>>> others;
  for (auto caller = std::next(callers.begin()); caller != callers.end(); ++caller) {
    others.push_back(std::async(std::launch::async, call_for, std::ref(*caller), seconds));
  }
  std::vector<Times> times = call_for(callers.front(), seconds);
  for (auto& other : others) {
    const std::vector<Times> more = other.get();
    for (size_t i = 0; i < times.size(); ++i) append(times[i], more[i]);
  }
  return times;
}

double time_enqueueing(Workload& workload, int64_t runs) {
  Times times;
  times.reserve(runs);
  while (std::ssize(times) < runs) {
    const Stopwatch watch;
    workload.run();
    times.push_back(watch.seconds());
    workload.context.synchronize();
  }
  return summarize(std::move(times)).median;
}

double time_with_copies(const runtime::Model& model, std::span<const NamedValues> sets,
                        double seconds) {
  Workload workload(model, sets, /*stays_on_host=*/true);
  workload.time(kWarmUpRounds * std::ssize(sets));
  return summarize(joined(call_for(workload, seconds))).median;
}

void add_first_run(Workload& workload, const NamedValues& inputs, Timing& timing) {
  Timing::AtShapes& at = timing.shapes.emplace_back();
  at.first = workload.time(1);
  for (const auto& [name, value] : inputs) at.inputs[name] = type_of(value);
  const runtime::Statistics statistics = workload.context.statistics();
  timing.arena_bytes = std::max(timing.arena_bytes, statistics.arena_bytes);
  timing.images = std::max(timing.images, statistics.images);
  timing.spilled_textures = std::max(timing.spilled_textures, statistics.spilled_textures);
}

}  // namespace

Timing bench(const runtime::Model& model, std::span<const NamedValues> sets, int callers,
             double seconds) {
  Timing timing{.callers = callers};
  std::list<Workload> workloads;
  for (int i = 0; i < callers; ++i)
    workloads.emplace_back(model, sets).is_one_of_many = callers > 1;
  Workload& first = workloads.front();
  for (const NamedValues& inputs : sets) add_first_run(first, inputs, timing);
  for (Workload& workload : workloads) workload.time(kWarmUpRounds * std::ssize(sets));

  const Stopwatch watch;
  const std::vector<Times> times = call_together(workloads, seconds);
  const double spent = watch.seconds();
  for (size_t i = 0; i < times.size(); ++i) timing.shapes[i].latency = summarize(times[i]);
  timing.latency = summarize(joined(times));
  timing.runs_per_second = static_cast<double>(timing.latency.runs) / spent;

  first.is_one_of_many = false;
  const int64_t rounds = std::ssize(times[0]) / callers / 4;
  timing.pipelined = first.time(rounds * std::ssize(sets));
  if (model.device().kind == DeviceKind::Cpu) return timing;
  timing.enqueue = time_enqueueing(first, rounds * std::ssize(sets));
  timing.with_copies = time_with_copies(model, sets, seconds / 4);
  return timing;
}

}  // namespace lissom::tools
