#include "schedule/gpu/split/split.h"

#include "schedule/few_queries.h"
#include "schedule/gpu/split/cluster.h"

namespace lissom::schedule::gpu {

std::optional<Scheduled> split_attention(const Task& task) {
  constexpr int64_t kMostQueries = 4;
  if (task.target.device != DeviceKind::Cuda) return std::nullopt;
  const std::optional<Attention> found = find_attention_for_few(task, kMostQueries);
  if (!found) return std::nullopt;
  std::optional<Scheduled> scheduled = split::write_with_tensor_cores(task, *found);
  return scheduled ? std::move(scheduled) : split::write_with_teams(task, *found);
}

}  // namespace lissom::schedule::gpu
