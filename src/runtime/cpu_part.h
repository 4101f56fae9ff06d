// The stretches of a GPU's program that run on the CPU.
#pragma once

#include <memory>

#include "runtime/block_pool.h"
#include "runtime/executor.h"

namespace lissom::runtime {

bool has_cpu_part(const Program& program);
bool runs_on_cpu(const Program& program, const Launch& launch);
bool runs_on_cpu(const Program& program, const Stretch& stretch);

// The program's constants, but with no bytes for those that only the CPU needs.
std::vector<SharedBytes> constants_for_gpu(const Program& program);

// Runs those stretches, which keep their numbers. Making one throws an Error if this CPU cannot.
struct CpuPart {
  explicit CpuPart(const Device& gpu);

  std::shared_ptr<const Device> device;
  Executor executor{*device};
  BlockPool pool{*device};
};

}  // namespace lissom::runtime
