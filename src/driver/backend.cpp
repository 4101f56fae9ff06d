#include "driver/backend.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "emit/emit.h"
#include "graph/origin.h"

namespace lissom::driver {
namespace {

void require_own_kernels(const graph::Module& module, const kernel::Target& target) {
  for (const auto& [name, kernel] : module.kernels) {
    if ((kernel.thread != 0) == target.is_gpu()) continue;
    fail("kernel {} has {}, but the target is {}", name,
         target.is_gpu() ? "no threads, so it is for a CPU" : "threads, so it is for a GPU",
         target.name);
  }
}

}  // namespace

schedule::Settings schedule_settings(const Options& options) {
  if (!options.allows_tf32) return {};
  return {.allows_tf32 = [pinned = options.keep_fp32](const graph::Node& call) {
    const std::vector<std::string_view> names = graph::node_names(call.origin);
    return std::ranges::find_first_of(names, pinned) == names.end();
  }};
}

Backend::Backend(const graph::Module& module, kernel::Target target, schedule::Settings settings)
    : target_(std::move(target)), scheduler_(module, target_, std::move(settings)) {}

Backend::Built Backend::build(std::span<const Plan> plans, const schedule::Choices& choices) {
  Built built;
  std::vector<plan::Variant> variants;
  for (const Plan& plan : plans) {
    auto [module, sites] = scheduler_.run(plan.likely, choices);
    graph::verify(module);
    require_own_kernels(module, target_);
    std::ranges::move(sites, std::back_inserter(built.sites));
    variants.push_back({std::move(module), plan.likely, plan.shapes, plan.guard});
  }
  emit(variants);
  built.program = plan::make_program(variants, target_, code_);
  for (runtime::Code& code : built.program.code) code.ptx = ptx_[code.name];
  return built;
}

void Backend::emit(std::span<const plan::Variant> variants) {
  std::map<std::string_view, const kernel::Kernel*> missing;
  for (const plan::Variant& variant : variants) {
    for (const auto& [name, kernel] : variant.module.kernels) {
      if (!code_.contains(name)) missing.emplace(name, &kernel);
    }
  }
  const std::vector<std::pair<std::string, const kernel::Kernel*>> jobs(missing.begin(), missing.end());
  std::vector<std::string> code(jobs.size());
  std::vector<std::string> ptx(jobs.size());
  parallel_for(jobs.size(), [&](size_t i) {
    code[i] = target_.is_gpu() ? emit::compile_for_cuda(*jobs[i].second, target_, &ptx[i])
                               : emit::compile_for_cpu(*jobs[i].second, target_);
  });
  for (size_t i = 0; i < jobs.size(); ++i) {
    code_[jobs[i].first] = std::move(code[i]);
    ptx_[jobs[i].first] = share(std::move(ptx[i]));
  }
}

}  // namespace lissom::driver
