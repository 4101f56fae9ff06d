// The target of each kernel of a module that places values on devices.
#pragma once

#include "graph/type.h"
#include "kernel/target.h"

namespace lissom::schedule {

// The CPU beside a GPU has one target everywhere, so that the GPU's name says where a file runs.
inline const kernel::Target& target_for(graph::Placement device, const kernel::Target& own) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): tasks keep a reference to it.
  if (!own.is_gpu() || device != DeviceKind::Cpu) return own;
  static const kernel::Target kBesideGpu = kernel::find_target("x86-64-v3");
  return kBesideGpu;
}

}  // namespace lissom::schedule
