#include "runtime/selection.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::runtime {
namespace {

// A cubin runs only within the GPU generation that it was compiled for.
bool is_native(const Program& program, const DeviceInfo& device) {
  return program.device != DeviceKind::Cuda ||
         device.architecture / 10 == program.architecture / 10;
}

bool can_run(const Program& program, const DeviceInfo& device) {
  const auto has_ptx = [](const Code& code) { return code.ptx.size > 0 || code.cpu_level > 0; };
  return device.architecture >= program.architecture &&
         (is_native(program, device) || std::ranges::all_of(program.code, has_ptx));
}

// Of the programs for that kind of device.
const Program& best_for(const DeviceInfo& device, std::span<const Program> programs) {
  const Program* best = nullptr;
  std::vector<std::string> targets;
  for (const Program& program : programs) {
    if (program.device != device.kind) continue;
    targets.push_back(program.target);
    if (can_run(program, device) &&
        (best == nullptr || program.architecture > best->architecture)) {
      best = &program;
    }
  }
  if (best != nullptr) return *best;
  fail("the model was compiled for {}, which {} cannot run; compile it for {}",
       join(targets, " and "), device.name, device.target);
}

}  // namespace

const Program& best_program(std::span<const Program> programs, int device_index) {
  std::vector<std::string> reasons;
  for (const DeviceKind kind : {DeviceKind::Cuda, DeviceKind::OpenCl, DeviceKind::Cpu}) {
    if (std::ranges::count(programs, kind, &Program::device) == 0) continue;
    try {
      return best_for(find_device(kind, device_index), programs);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  fail("{}", join(reasons, ". Also, "));
}

Program with_code_for(const DeviceInfo& device, Program program) {
  if (is_native(program, device)) return program;
  for (Code& code : program.code) {
    if (code.cpu_level == 0) code.bytes = code.ptx;
  }
  return program;
}

Plan plan_for(const Program& program, const SymbolValues& value_of) {
  const std::vector<Plan> plans = plans_of(program);
  return *std::ranges::find_if(plans, [&](const Plan& plan) { return value_of(plan.guard) != 0; });
}

}  // namespace lissom::runtime
