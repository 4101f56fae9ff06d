#include "runtime/model.h"

#include <cstdlib>

#include "base/error.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda/device.h"
#include "runtime/program_file.h"

namespace lissom::runtime {
namespace {

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

// The device, if it can run the program.
DeviceInfo device_for(const Program& program, const LoadOptions& options) {
  DeviceInfo device = find_device(program.device, options.device_index);
  // A cubin runs only within the GPU generation that it was compiled for.
  const bool same_family =
      program.device == DeviceKind::Cpu || device.architecture / 10 == program.architecture / 10;
  if (!same_family || device.architecture < program.architecture) {
    fail("the model was compiled for {}, which {} cannot run; compile it for {}", program.target,
         device.name, device.target);
  }
  return device;
}

Program choose(std::vector<Program> programs, const LoadOptions& options) {
  std::vector<std::string> reasons;
  for (Program& program : programs) {
    try {
      device_for(program, options);
      return std::move(program);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  fail("{}", join(reasons, ". Also, "));
}

}  // namespace

Model::Model(Program program, const LoadOptions& options) {
  if (options.threads < 0 || options.threads > cpu::kMostThreads) {
    fail("the number of threads must lie between 0 (all) and {}, but is {}", cpu::kMostThreads,
         options.threads);
  }
  verify(program);
  LoadOptions chosen = options;
  chosen.poison |= is_switched_on("LISSOM_POISON");
  chosen.serial_launch |= is_switched_on("LISSOM_SERIAL_LAUNCH");
  DeviceInfo device = device_for(program, chosen);
  const auto load_onto = program.device == DeviceKind::Cpu ? cpu::load : cuda::load;
  device_ = load_onto(std::move(program), std::move(device), chosen);
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  std::vector<Program> programs = load_programs(path, options.check_weights);
  return with_context(path, [&] { return Model(choose(std::move(programs), options), options); });
}

const Program& Model::program() const { return device_->program; }
const DeviceInfo& Model::device() const { return device_->info; }

std::shared_ptr<void> Model::allocate(int64_t bytes, Stream stream) const {
  return device_->allocate(std::max<int64_t>(bytes, 1), stream);
}

void Model::copy(Pointer to, Pointer from, int64_t bytes, Stream stream) const {
  for (const DeviceKind kind : {to.device, from.device}) {
    if (kind != DeviceKind::Cpu && kind != device().kind) {
      fail("a model on the {} cannot reach {} memory", device().kind, kind);
    }
  }
  if (bytes > 0) device_->copy(to.data, from.data, bytes, stream);
}

void Model::order(void* first, void* then) const { device_->order(first, then); }

}  // namespace lissom::runtime
