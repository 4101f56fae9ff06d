#include "schedule/gpu/attention/plan.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace lissom::schedule::flash {
namespace {

constexpr int kSchedulers = 4;  // Of a multiprocessor.

int registers(const Plan& plan) {
  constexpr int kOthers = 48;
  const int queries = plan.on_tensor_cores ? plan.depth * size_of(plan.dtype) / 8 : 8;
  if (!plan.warpgroups)
    return kOthers + plan.strips * (plan.warp_keys / 2 + plan.width / 2 + queries);
  constexpr int kOthersInWarpgroups = 24;
  const int masks = plan.has_hook ? plan.warp_keys / 4 : 0;
  return kOthersInWarpgroups + masks + plan.warp_keys / 2 + plan.width / 2 + queries;
}

void add_warpgroup_plans(const Problem& problem, std::vector<Plan>& plans) {
  constexpr int kMostKeys = 208;
  for (const auto& [query_warps, key_warps] :
       {std::pair(4, 1), {8, 1}, {12, 1}, {16, 1}, {4, 2}, {4, 4}, {8, 2}}) {
    int64_t steps_before = 0;
    for (int warp_keys = 2 * kStrip; warp_keys <= kMostKeys; warp_keys += kStrip) {
      Plan plan{problem, 1, query_warps, key_warps, warp_keys};
      plan.stages = plan.steps() > 1 ? 2 : 1;
      plan.warpgroups = true;
      if (plan.steps() != steps_before) plans.push_back(plan);
      steps_before = plan.steps();
    }
  }
}

std::vector<Plan> candidates(const Problem& problem, const kernel::Target& target) {
  // Without tensor cores each key costs much code.
  const int most_keys = problem.on_tensor_cores ? 64 : 32;
  std::vector<Plan> plans;
  if (target.architecture == 90 && is_half(problem.dtype)) add_warpgroup_plans(problem, plans);
  for (const int strips : {1, 2}) {
    for (int query_warps = 1; query_warps <= 8; ++query_warps) {
      for (int key_warps = 1; key_warps <= 8 && query_warps * key_warps <= 16; key_warps *= 2) {
        for (int warp_keys = kStrip; warp_keys <= most_keys; warp_keys += kStrip) {
          Plan& plan = plans.emplace_back(Plan{problem, strips, query_warps, key_warps, warp_keys});
          plan.stages = plan.steps() > 1 ? 2 : 1;
        }
      }
    }
  }
  return plans;
}

// The constants were fitted to times on an H100. A block's warps pass each barrier together, so
// their loads, products and softmaxes hardly overlap, and add up.
double estimate_clocks(const Plan& plan, const kernel::Target& target) {
  const double turns = std::ceil(static_cast<double>(plan.blocks()) / target.multiprocessors);
  const double resident = std::min<double>(turns, plan.occupancy(target));
  const double sharing = std::ceil(resident * plan.query_warps * plan.key_warps / kSchedulers);
  const double row_bytes = (plan.depth + plan.width) * size_of(plan.dtype);

  const double scores = plan.strips * kStrip * plan.warp_keys;
  const double products = plan.warpgroups        ? 600
                          : plan.on_tensor_cores ? 620.0 / size_of(plan.dtype)
                                                 : 20;
  const double multiply = scores * (plan.depth + plan.width) / products;
  const double softmax = scores / 7 + plan.strips * 58;
  const double read = plan.warpgroups
                          ? 200 / sharing
                          : plan.warp_keys * row_bytes / (plan.on_tensor_cores ? 230 : 8);
  const double fetch = resident * plan.step_keys() * row_bytes / (turns > 1 ? 45 : 65);
  // One warpgroup's products run beside the softmax of another.
  const double busy = plan.warpgroups ? 0.5 + 0.75 * sharing : sharing;
  const double step = busy * (multiply + softmax + read) + fetch + 140 / sharing;
  const double merge = resident * plan.block_queries() *
                       (plan.merges() ? plan.key_warps + 1.6 : 1.3) * plan.width / 11;
  // Over several turns, other warps and other blocks hide each block's first loads and last stores.
  const double warps = resident * plan.query_warps * plan.key_warps;
  const double exposed = turns > 1 ? (1 + 8 / warps) * (1 + 0.8 / resident) : 1;
  return exposed * turns / resident * (1200 + static_cast<double>(plan.steps()) * step + merge);
}

}  // namespace

int Plan::shared_bytes() const {
  constexpr int kSwizzleAlignment = 2048;
  const int row = warpgroups ? depth + width : pitch(depth) + pitch(width);
  const int factors = block_queries() * pitch(depth) + stages * step_keys() * row;
  return factors * size_of(dtype) + (warpgroups ? kSwizzleAlignment : 0) +
         (merges() ? key_warps * block_queries() * (partial_pitch() + 2) * 4 : 0);
}

int Plan::occupancy(const kernel::Target& target) const {
  if (registers(*this) > target.registers) return 0;
  const int warps = kRegisterFile / kWarpSize / kSchedulers / registers(*this) * kSchedulers;
  return std::min(warps * kWarpSize / threads(),
                  static_cast<int>(blocks_that_fit(target, shared_bytes())));
}

std::vector<Plan> likely_plans(const Problem& problem, const kernel::Target& target) {
  constexpr size_t kMost = 16;
  std::vector<Plan> plans = candidates(problem, target);
  std::erase_if(plans, [&](const Plan& plan) { return plan.occupancy(target) == 0; });
  std::ranges::stable_sort(plans, {},
                           [&](const Plan& plan) { return estimate_clocks(plan, target); });
  plans.resize(std::min(plans.size(), kMost));
  return plans;
}

}  // namespace lissom::schedule::flash
