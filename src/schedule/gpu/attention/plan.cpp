#include "schedule/gpu/attention/plan.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace lissom::schedule::flash {
namespace {

constexpr int kRegisterFile = 64 << 10;
constexpr int kSystemSharedBytes = 1024;  // What the driver takes for itself from each block.
constexpr int kSchedulers = 4;            // Of a multiprocessor.

int registers(const Plan& plan) {
  constexpr int kOthers = 48;
  const int queries = is_half(plan.dtype) ? plan.depth / 4 : 8;
  return kOthers + plan.strips * (plan.warp_keys / 2 + plan.width / 2 + queries);
}

std::vector<Plan> candidates(const Problem& problem) {
  // Without tensor cores each key costs much code.
  const int most_keys = is_half(problem.dtype) ? 64 : 32;
  std::vector<Plan> plans;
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

double estimate_clocks(const Plan& plan, const kernel::Target& target) {
  const double turns = std::ceil(static_cast<double>(plan.blocks()) / target.multiprocessors);
  const double resident = std::min<double>(turns, plan.occupancy(target));
  const double warps = resident * plan.query_warps * plan.key_warps;
  const double row_bytes = (plan.depth + plan.width) * size_of(plan.dtype);

  // One warp's step.
  const double scores = plan.strips * kStrip * plan.warp_keys;
  const double multiply = scores * (plan.depth + plan.width) / (is_half(plan.dtype) ? 320 : 26);
  const double softmax = scores / 4 + plan.strips * 80;
  const double shared = plan.warp_keys * row_bytes / (is_half(plan.dtype) ? 128 : 32);

  const double fetch = resident * plan.step_keys() * row_bytes / 30;
  const double issue = std::ceil(warps / kSchedulers) * (multiply + 0.7 * softmax);
  const double compute =
      std::max({250 + multiply + softmax, issue + 0.3 * warps * shared, warps * shared});
  const double steps =
      fetch + compute + static_cast<double>(plan.steps() - 1) * std::max(fetch, compute);
  const double ends =
      900 + resident * plan.block_queries() * (plan.key_warps + 1) * plan.width / 16;
  return turns / resident * (steps + ends);
}

}  // namespace

int Plan::shared_bytes() const {
  const int factors =
      block_queries() * pitch(depth) + stages * step_keys() * (pitch(depth) + pitch(width));
  return factors * size_of(dtype) + key_warps * block_queries() * (partial_pitch() + 2) * 4;
}

int Plan::occupancy(const kernel::Target& target) const {
  if (registers(*this) > target.registers) return 0;
  const int warps = kRegisterFile / kWarpSize / kSchedulers / registers(*this) * kSchedulers;
  return std::min(warps * kWarpSize / threads(), (target.shared_bytes + kSystemSharedBytes) /
                                                     (shared_bytes() + kSystemSharedBytes));
}

std::optional<Plan> choose_plan(const Problem& problem, const kernel::Target& target) {
  std::vector<Plan> plans = candidates(problem);
  std::erase_if(plans, [&](const Plan& plan) { return plan.occupancy(target) == 0; });
  if (plans.empty()) return std::nullopt;
  return std::ranges::min(plans, {},
                          [&](const Plan& plan) { return estimate_clocks(plan, target); });
}

}  // namespace lissom::schedule::flash
