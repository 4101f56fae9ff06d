// From a fused module to programs for one target.
#pragma once

#include <span>

#include "driver/options.h"
#include "driver/plans.h"
#include "plan/plan.h"
#include "schedule/scheduler.h"

namespace lissom::driver {

schedule::Settings schedule_settings(const Options& options);

// The plans and programs that it builds share their work: a weight is packed once, and a kernel is
// compiled once. The module must outlive it.
class Backend {
 public:
  struct Built {
    runtime::Program program;
    std::vector<schedule::Site> sites;  // Of each plan in turn.
  };

  Backend(const graph::Module& module, kernel::Target target, schedule::Settings settings);

  Built build(std::span<const Plan> plans, const schedule::Choices& choices = {});

  // Changes each plan's module, if it is set.
  std::function<void(graph::Module&)> after_scheduling;

 private:
  void emit(std::span<const plan::Variant> variants);

  kernel::Target target_;
  schedule::Scheduler scheduler_;
  plan::Code code_;
  std::map<std::string, SharedBytes> ptx_;
};

// As compile(), with the candidates that `choose` gives.
using Chooser = std::function<schedule::Choices(Backend& backend, std::span<const Plan> plans)>;
runtime::Program compile(graph::Module module, const Options& options, const Chooser& choose);

}  // namespace lissom::driver
