#include "schedule/schedule.h"

#include "base/error.h"
#include "kernel/texture.h"
#include "kernel/work.h"
#include "schedule/cpu/decoding.h"
#include "schedule/cpu/narrow/templates.h"
#include "schedule/cpu/templates.h"
#include "schedule/generic.h"
#include "schedule/gpu/attention/attention.h"
#include "schedule/gpu/gemv/gemv.h"
#include "schedule/gpu/simt.h"
#include "schedule/gpu/split/split.h"
#include "schedule/gpu/tensor_core/contraction.h"
#include "schedule/texture/templates.h"

namespace lissom::schedule {
namespace {

// The first that takes a block schedules it; the last takes any.
std::vector<Template> templates_for(const kernel::Target& target) {
  if (target.device == DeviceKind::OpenCl) {
    return {texture::contraction, texture::map, simt::schedule_contraction, gpu::rows, gpu::map};
  }
  if (target.is_gpu()) {
    return {
        gpu::split_attention,       gpu::gemv, gpu::attention, tensor_core::schedule_contraction,
        simt::schedule_contraction, gpu::rows, gpu::map,
    };
  }
  return {
      cpu::gemv,
      cpu::split_attention,
      cpu::winograd,
      cpu::narrow_winograd,
      cpu::narrow_contraction,
      cpu::contraction,
      cpu::depthwise,
      cpu::narrow_attention,
      cpu::attention,
      cpu::rows,
      cpu::map,
  };
}

}  // namespace

Scheduled schedule_task(const Task& task, const Preference& preferred) {
  kernel::admit_textures(task.kernel, task.target);
  std::optional<Scheduled> scheduled = preferred ? preferred(task) : std::nullopt;
  for (const Template attempt : templates_for(task.target)) {
    if (!scheduled) scheduled = attempt(task);
  }
  if (!scheduled) bug("no template takes @{}", task.kernel.name);
  scheduled->kernel.place = task.kernel.place;
  if (!scheduled->before) scheduled->kernel.work = kernel::work_of(task.block(), task.allows_tf32);
  return *std::move(scheduled);
}

}  // namespace lissom::schedule
