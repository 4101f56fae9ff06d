#include "runtime/model.h"

#include "base/environment.h"
#include "base/error.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda/device.h"
#include "runtime/opencl/device.h"
#include "runtime/program_file.h"
#include "runtime/selection.h"

namespace lissom::runtime {

Model::Model(Program program, const LoadOptions& options) {
  if (options.threads < 0 || options.threads > cpu::kMostThreads) {
    fail("the number of threads must lie between 0 (all) and {}, but is {}", cpu::kMostThreads,
         options.threads);
  }
  verify(program);
  LoadOptions chosen = options;
  chosen.poison |= is_switched_on("LISSOM_POISON");
  best_program({&program, 1}, options.device_index);  // Refuses code that the device cannot run.
  DeviceInfo device = find_device(program.device, options.device_index);
  program = with_code_for(device, std::move(program));
  const auto load_onto = program.device == DeviceKind::Cpu    ? cpu::load
                         : program.device == DeviceKind::Cuda ? cuda::load
                                                              : opencl::load;
  device_ = load_onto(std::move(program), std::move(device), chosen);
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  const std::vector<Program> programs = load_programs(path, options.check_weights);
  return with_context(path,
                      [&] { return Model(best_program(programs, options.device_index), options); });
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

Peaks Model::peaks(int64_t working_bytes) const { return device_->peaks(working_bytes); }

}  // namespace lissom::runtime
