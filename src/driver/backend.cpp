#include "driver/backend.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "emit/emit.h"
#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "graph/origin.h"
#include "graph/placement.h"
#include "kernel/place.h"
#include "plan/offloads.h"
#include "schedule/placement.h"

namespace lissom::driver {
namespace {

void require_fit(const kernel::Kernel& kernel, const kernel::Target& target) {
  if ((kernel.thread != 0) == target.is_gpu()) return;
  fail("{}: the kernel has {}, but the target is {}", place_of(kernel),
       target.is_gpu() ? "no threads, so it is for a CPU" : "threads, so it is for a GPU",
       target.name);
}

// Gives the names of the kernels that run on the CPU although the target is a GPU.
std::set<std::string> place_kernels(const graph::Module& module, const kernel::Target& target) {
  std::set<std::string> called;
  std::set<std::string> on_cpu;
  graph::for_each_node(module.main, [&](const graph::Node& node) {
    const auto* call = node.op.as<graph::Call>();
    if (call == nullptr) return;
    const kernel::Kernel& kernel = module.kernels.at(call->kernel);
    const kernel::Target& own = schedule::target_for(placement_of_call(node, kernel), target);
    require_fit(kernel, own);
    called.insert(kernel.name);
    if (&own != &target) on_cpu.insert(kernel.name);
  });
  for (const auto& [name, kernel] : module.kernels) {
    if (!called.contains(name)) require_fit(kernel, target);
  }
  return on_cpu;
}

}  // namespace

schedule::Settings schedule_settings(const Options& options) {
  schedule::Settings settings = {.is_decoder = !options.entry.empty()};
  if (!options.allows_tf32) return settings;
  settings.allows_tf32 = [pinned = options.keep_fp32](const graph::Node& call) {
    const std::vector<std::string_view> names = graph::node_names(call.origin);
    return std::ranges::find_first_of(names, pinned) == names.end();
  };
  return settings;
}

Backend::Backend(const graph::Module& module, kernel::Target target, schedule::Settings settings)
    : target_(std::move(target)), scheduler_(module, target_, std::move(settings)) {}

Backend::Built Backend::build(std::span<const Plan> plans, const schedule::Choices& choices) {
  Built built;
  std::vector<plan::Variant> variants;
  std::set<std::string> on_cpu;
  for (const Plan& plan : plans) {
    auto [module, sites] = scheduler_.run(plan.likely, choices);
    graph::verify(module);
    if (after_scheduling) after_scheduling(module);
    on_cpu.merge(place_kernels(module, target_));
    plan::inline_offloads(module);
    std::ranges::move(sites, std::back_inserter(built.sites));
    variants.push_back({std::move(module), plan.likely, plan.shapes, plan.guard});
  }
  emit(variants);
  built.program = plan::make_program(variants, target_, code_);
  for (runtime::Code& code : built.program.code) {
    code.ptx = ptx_[code.name];
    if (on_cpu.contains(code.name)) {
      code.cpu_level = schedule::target_for(DeviceKind::Cpu, target_).architecture;
    }
  }
  return built;
}

void Backend::emit(std::span<const plan::Variant> variants) {
  std::map<std::string_view, const kernel::Kernel*> missing;
  for (const plan::Variant& variant : variants) {
    for (const auto& [name, kernel] : variant.module.kernels) {
      if (!code_.contains(name)) missing.emplace(name, &kernel);
    }
  }
  const std::vector<std::pair<std::string, const kernel::Kernel*>> jobs(missing.begin(),
                                                                        missing.end());
  std::vector<std::string> code(jobs.size());
  std::vector<std::string> ptx(jobs.size());
  ProgressStage stage("compiling kernels", std::ssize(jobs));
  parallel_for(jobs.size(), [&](size_t i) {
    const kernel::Kernel& kernel = *jobs[i].second;
    const auto compile = [&]() -> std::string {
      if (kernel.thread == 0) {
        return emit::compile_for_cpu(kernel, schedule::target_for(DeviceKind::Cpu, target_));
      }
      if (target_.device == DeviceKind::Cuda)
        return emit::compile_for_cuda(kernel, target_, &ptx[i]);
      return emit::opencl_source(kernel);
    };
    code[i] = kernel.place.empty() ? compile() : with_context(kernel.place, compile);
    stage.advance();
  });
  for (size_t i = 0; i < jobs.size(); ++i) {
    code_[jobs[i].first] = std::move(code[i]);
    ptx_[jobs[i].first] = share(std::move(ptx[i]));
  }
}

}  // namespace lissom::driver
