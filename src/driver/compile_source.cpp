#include "driver/compile_source.h"

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/warn.h"
#include "driver/cache.h"
#include "driver/cache_key.h"
#include "driver/entries.h"
#include "runtime/selection.h"

namespace lissom::driver {
namespace {

// Quicker compiles would only crowd the others out of the cache.
constexpr double kSecondsWorthKeeping = 0.25;

runtime::Program compile_for_target(const Source& source, const Options& options,
                                    const Tuner& tuner) {
  const Cache cache = options.cache == false ? Cache({}, 0) : Cache::of_user(options.cache_dir);
  const auto key = cache.is_off() ? std::nullopt : cache_key(source, options);
  schedule::Choices choices = key ? cache.find_choices(*key) : schedule::Choices();
  if (key && !tuner) {
    if (auto program = cache.find_program(cache_key(*key, choices))) return *std::move(program);
  }

  const Stopwatch watch;
  const auto choose = [&](Backend& backend, std::span<const Plan> plans) {
    if (tuner) choices = tuner(backend, plans, choices);
    return choices;
  };
  graph::Module module = read_model(source, options);
  const std::vector<passes::CachePorts> caches = passes::pair_caches(module.main);
  Options own = options;
  if (own.entry.empty() || own.entry == "plain") own.entry = caches.empty() ? "" : "plain";
  runtime::Program program = compile(std::move(module), own, choose);
  if (!caches.empty() && options.entry.empty()) add_entries(program, caches, source, options);

  const bool is_worth_keeping =
      options.cache == true || tuner || watch.seconds() > kSecondsWorthKeeping;
  // Somebody may have written the model's files meanwhile.
  if (key && is_worth_keeping && cache_key(source, options) == key) {
    if (tuner) cache.keep_choices(*key, choices);
    cache.keep_program(cache_key(*key, choices), program);
  }
  return program;
}

std::string target_to_tune(const Options& options) {
  std::vector<runtime::Program> programs;
  for (const Options& one : options.for_each_target()) {
    const kernel::Target target = target_of(one);
    programs.push_back({target.device, target.name, target.architecture});
  }
  return with_context("tuning needs a device that runs the model",
                      [&] { return runtime::best_program(programs, options.device_index).target; });
}

}  // namespace

std::vector<runtime::Program> compile_source(const Source& source, const Options& options,
                                             const Tuner& tuner) {
  // No error, since scripts for TensorRT set it as a matter of course.
  if (options.workspace_bytes > 0 && options.offload.empty()) {
    warn("workspace has no effect without offload");
  }
  const std::string tuned = options.tune_seconds > 0 ? target_to_tune(options) : "";
  std::vector<runtime::Program> programs;
  for (const Options& one : options.for_each_target()) {
    const bool is_tuned = !tuned.empty() && target_of(one).name == tuned;
    programs.push_back(compile_for_target(source, one, is_tuned ? tuner : Tuner()));
  }
  return programs;
}

}  // namespace lissom::driver
