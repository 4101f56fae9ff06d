#include "runtime/cpu_part.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/cpu/device.h"

namespace lissom::runtime {
namespace {

bool is_for_cpu(const Code& code) { return code.cpu_level > 0; }

std::shared_ptr<const Device> load_cpu_part(Program program, const LoadOptions& options) {
  const DeviceInfo info = cpu::describe();
  std::vector<Code> own;
  std::vector<int> numbers;  // The GPU's launches get any, since they are never run here.
  for (Code& code : program.code) {
    numbers.push_back(is_for_cpu(code) ? static_cast<int>(own.size()) : 0);
    if (code.cpu_level > info.architecture) {
      fail("the model has kernels for x86-64-v{}, which {} cannot run", code.cpu_level, info.name);
    }
    if (is_for_cpu(code)) own.push_back(std::move(code));
  }
  for (Step& step : program.steps) {
    auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr && launch->has_kernel()) launch->kernel = numbers[launch->kernel];
  }
  program.offloads.clear();
  program.code = std::move(own);
  program.device = DeviceKind::Cpu;
  return cpu::load(std::move(program), info, options);
}

}  // namespace

bool has_cpu_part(const Program& program) { return std::ranges::any_of(program.code, is_for_cpu); }

bool runs_on_cpu(const Program& program, const Launch& launch) {
  return launch.has_kernel() && is_for_cpu(program.code[launch.kernel]);
}

bool runs_on_cpu(const Program& program, const Stretch& stretch) {
  for (int i = stretch.first_step; i < stretch.end_step; ++i) {
    const auto* launch = std::get_if<Launch>(&program.steps[i]);
    if (launch != nullptr) return runs_on_cpu(program, *launch);
  }
  return false;
}

std::vector<SharedBytes> constants_for_gpu(const Program& program) {
  if (!has_cpu_part(program)) return program.constants;
  std::vector<SharedBytes> needed(program.constants.size());
  for (const Step& step : program.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr || runs_on_cpu(program, *launch)) continue;
    for (const Address& address : launch->addresses) {
      if (address.space == Space::Constant)
        needed[address.index] = program.constants[address.index];
    }
  }
  return needed;
}

CpuPart::CpuPart(const Device& gpu) : device(load_cpu_part(gpu.program, gpu.options)) {}

}  // namespace lissom::runtime
