// The constants are clocks and rates of an H100. Those that are not limits of the hardware were
// fitted to some thousands of timed kernels, each in a chain of its like, and the price of a late
// start to whole models.
#include "schedule/gpu/tensor_core/cost.h"

#include <algorithm>
#include <cmath>

namespace lissom::schedule::tensor_core {
namespace {

// What one multiprocessor does in a clock.
constexpr double kWarpProducts = 1400;
constexpr double kWarpgroupProducts = 2048;
constexpr double kSharedBytes = 128;
constexpr double kRingBytes = 128;
constexpr double kDirectBytes = 47;
constexpr double kLateWeightBytes = 60;
// What the whole chip does.
constexpr double kCacheBytes = 10000;

// Clocks for each result.
constexpr double kStore = 0.13;
constexpr double kOperation = 0.012;
constexpr double kScatteredStore = 0.7;
constexpr double kLocalExchange = 0.07;
constexpr double kRemoteExchange = 0.21;

// Clocks of waiting.
constexpr double kLaunch = 700;
constexpr double kLateStart = 1200;
constexpr double kWave = 400;
constexpr double kRound = 220;
constexpr double kRingStart = 200;
constexpr double kRingStep = 70;
constexpr double kLoad = 15;
constexpr double kWarpgroupStart = 280;
constexpr double kMoments = 14;
constexpr double kExchange = 120;
constexpr double kClusterMember = 100;

// A cluster lies within one part of the chip, so large ones leave some multiprocessors unused.
int64_t turns_of(const Plan& plan, const kernel::Target& target) {
  const int usable =
      plan.tile.cluster > 2 ? target.multiprocessors * 10 / 11 : target.multiprocessors;
  return divide_up(plan.blocks, usable);
}

// How many blocks fit one multiprocessor.
int64_t room_for(const Plan& plan, const kernel::Target& target) {
  return std::min<int64_t>(blocks_that_fit(target, plan.shared_bytes),
                           kRegisterFile / (plan.registers() * plan.threads));
}

double results_of(const Plan& plan) { return plan.rows * plan.panels * kPanel; }
double weight_bytes(const Plan& plan) {
  return 1.0 * plan.panels * kPanel * plan.chunks * kChunkBytes;
}
double activation_bytes(const Plan& plan) {
  return static_cast<double>(std::min<int64_t>(plan.rows, plan.problem.rows)) * plan.chunks *
         kChunkBytes;
}
// In halves, which take as long as the same bytes of tf32.
double padded_depth(const Plan& plan) {
  return plan.steps * plan.step_chunks * (kChunkBytes / 2.0);
}

// Three resources work at once, though not perfectly so.
double together(double a, double b, double c) {
  return std::cbrt(a * a * a + b * b * b + c * c * c);
}

// Of one block.
double main_loop_clocks(const Plan& plan, double resident_warps) {
  const Tile& tile = plan.tile;
  const double depth = padded_depth(plan);
  // With fewer than two warps each, the tensor cores idle while operands are read.
  const double starved = 1 + 0.45 * std::max(0.0, 1 - resident_warps / 8);
  const double multiply = results_of(plan) * depth *
                          (tile.warpgroups ? 1 / kWarpgroupProducts : starved / kWarpProducts);
  // The first-level cache serves some of a window's repeats.
  const double activations = activation_bytes(plan) * (plan.problem.taps > 1 ? 0.9 : 1);
  const double fetch = plan.has_ring() ? (activations + weight_bytes(plan)) / kRingBytes
                                       : activations * tile.column_warps / kDirectBytes;
  const double weight_reads = tile.row_warps / (tile.warpgroups ? 4.0 : 1);
  const double row_passes = tile.column_warps + (plan.has_ring() ? 1 : 0);
  const double shared =
      (weight_bytes(plan) * weight_reads + 2 * depth * plan.rows * row_passes) / kSharedBytes;
  return together(multiply, fetch, shared);
}

double epilogue_clocks(const Plan& plan) {
  const Tile& tile = plan.tile;
  double each = kStore + kOperation * plan.problem.operations;
  // Only in a warpgroup do the lanes of one store hold neighbouring rows.
  if (plan.problem.is_transposed && !tile.warpgroups) each += kScatteredStore;
  const double exchange = tile.cluster > 1 ? kRemoteExchange : kLocalExchange;
  return results_of(plan) *
         (each / tile.cluster + (plan.parts > 1 ? tile.depth_warps * exchange : 0));
}

// What the blocks that share a multiprocessor spend together.
double waiting_clocks(const Plan& plan) {
  const Tile& tile = plan.tile;
  const double steps = plan.steps;
  double clocks = kWave + kClusterMember * (tile.cluster - 1);
  if (plan.parts > 1) clocks += kExchange;
  if (tile.warpgroups) clocks += kWarpgroupStart;
  // Only a warpgroup's products leave its warps free to add up moments meanwhile.
  if (plan.problem.has_moments && !tile.warpgroups) {
    clocks += kMoments * tile.strips * plan.chunks / tile.depth_warps;
  }
  if (plan.has_ring()) {
    return clocks + kRingStart + kRound * (steps / plan.ahead - 1) +
           steps * (kRingStep + kLoad * 2 * tile.strips / tile.column_warps);
  }
  return clocks + kRound * (std::ceil(steps / plan.ahead) - 1) +
         steps * kLoad * tile.strips * plan.span();
}

// Once every multiprocessor has work, a main loop mostly waits for the second-level cache. That
// serves weights faster than rows, since many blocks ask for the same at once.
double streaming_clocks(const Plan& plan, const kernel::Target& target) {
  const double row_bytes = plan.tile.pairs         ? 55
                           : plan.loads_boxes()    ? 30
                           : plan.problem.taps > 1 ? 31
                                                   : 26.5;
  constexpr double kWeightBytes = 50;
  const auto turns = static_cast<double>(turns_of(plan, target));
  const double busy = static_cast<double>(plan.blocks) / turns / target.multiprocessors;
  const double weights = weight_bytes(plan) / (plan.keeps_weights() ? turns : 1);
  return (activation_bytes(plan) / row_bytes + weights / kWeightBytes) * (0.4 + 0.6 * busy);
}

// Where the chip's memory sets the pace, tiles differ less than they would.
double with_memory(const Plan& plan, double clocks) {
  constexpr double kMemoryBytes = 1580;
  const Problem& problem = plan.problem;
  const int64_t row = problem.chunks() * kChunkBytes / problem.taps +
                      problem.columns * (size_of(problem.dtype) + problem.read_bytes);
  const double memory =
      static_cast<double>(problem.groups * problem.rows) * static_cast<double>(row) / kMemoryBytes;
  return std::pow(std::pow(clocks, 4) + std::pow(memory, 4), 0.25);
}

double persistent_clocks(const Plan& plan, const kernel::Target& target) {
  constexpr double kStart = 2360;
  constexpr double kMeeting = 700;
  constexpr double kLastStore = 400;
  constexpr double kStep = 190;
  constexpr double kFinish = 500;
  // Unless they are staged, one team's stores hide little behind another's main loop.
  const bool is_staged = plan.tile.slabs > 0;
  const double exposed = is_staged ? 0.3 : 0.87;
  // Nothing fills the gaps between the products of a team that is one warpgroup.
  const bool is_alone = plan.warps == kWarpgroup;
  const auto turns = static_cast<double>(turns_of(plan, target));
  const double multiply =
      results_of(plan) * padded_depth(plan) / kWarpgroupProducts * (is_alone ? 1.08 : 0.9);
  const double loop = together(multiply, streaming_clocks(plan, target), kStep * plan.steps);
  const double waiting = 1 - static_cast<double>(plan.tile.slabs) / plan.slabs();
  const int loaded = plan.problem.read_bytes -
                     (is_staged && plan.problem.has_residual ? plan.problem.result_bytes : 0);
  const double each = 0.025 + 0.066 * waiting + 0.01 * plan.problem.operations + 0.077 * loaded;
  const double epilogue = kFinish + results_of(plan) * each * (is_alone ? 1 : 1.12);
  const double overlapped = turns * loop + epilogue * (1 + exposed * (turns - 1));
  const double rounds = std::ceil(turns / plan.tile.teams);
  const double ends = kStart + (plan.tile.pairs ? kMeeting : 0) + (is_staged ? kLastStore : 0);
  return ends + with_memory(plan, std::max(overlapped, rounds * (loop + epilogue)));
}

int kind_of(const Tile& tile) {
  return tile.teams > 0 ? 3 + tile.teams + (tile.pairs ? 4 : 0)
                        : (tile.stages > 0 ? 2 : 0) + (tile.warpgroups ? 1 : 0);
}

// What the kernel adds to the time of a chain of dependent kernels.
double estimate_clocks(const Plan& plan, const kernel::Target& target) {
  if (plan.is_persistent()) return persistent_clocks(plan, target);
  const auto turns = static_cast<double>(turns_of(plan, target));
  const auto room = static_cast<double>(room_for(plan, target));
  const double resident = std::min(room, turns);
  const double loop = main_loop_clocks(plan, resident * plan.warps);
  const double epilogue = epilogue_clocks(plan);
  // One block's epilogue hides behind another's main loop.
  const double block = resident > 1 ? std::hypot(loop, epilogue) : loop + epilogue;
  const double traffic = static_cast<double>(plan.blocks) *
                         (activation_bytes(plan) + weight_bytes(plan)) / kCacheBytes;
  const bool starts_early = room > turns || 2 * plan.blocks <= target.multiprocessors;
  const double late = kLateStart + weight_bytes(plan) * plan.slots / plan.steps / kLateWeightBytes;
  double work = turns * block + traffic + std::ceil(turns / room) * waiting_clocks(plan);
  if (turns > 2) {
    work = with_memory(plan,
                       std::max(work, turns * (1.2 * streaming_clocks(plan, target) + epilogue)));
  }
  return kLaunch + (starts_early ? 0 : late) + work;
}

}  // namespace

std::vector<Tile> likely_tiles(const Problem& problem, const kernel::Target& target) {
  constexpr size_t kMost = 14;
  // The model errs alike for tiles that are alike, so each that is taken makes its like dearer.
  constexpr double kSameKind = 1.06;
  constexpr double kSameShape = 1.12;
  std::vector<std::pair<double, Tile>> priced;
  for (const Tile& tile : candidate_tiles(problem, target)) {
    priced.emplace_back(estimate_clocks({problem, tile}, target), tile);
  }
  std::vector<Tile> tiles;
  while (!priced.empty() && tiles.size() < kMost) {
    const auto best = std::ranges::min_element(priced, {}, &std::pair<double, Tile>::first);
    const Tile taken = tiles.emplace_back(best->second);
    priced.erase(best);
    for (auto& [clocks, tile] : priced) {
      if (kind_of(tile) != kind_of(taken)) continue;
      const bool is_same_shape = tile.strips == taken.strips && tile.panels == taken.panels &&
                                 tile.row_warps == taken.row_warps && tile.cluster == taken.cluster;
      clocks *= is_same_shape ? kSameShape : kSameKind;
    }
  }
  const Plan first(problem, tiles[0]);
  if (!target.has_dependent_launch() || first.is_persistent()) return tiles;
  tiles.emplace_back(first.tile).releases_late = true;
  if (turns_of(first, target) == 1) tiles.emplace_back(first.tile).flips_spread = true;
  return tiles;
}

// Blocks that start early pile up on whichever multiprocessors are free. Asking for just over half
// of the shared memory prevents that, but then two such kernels cannot overlap. So a short kernel
// with many weights to fetch early asks for just under half, and the planner raises every other
// one.
int spreading_shared_bytes(const Plan& plan, const kernel::Target& target) {
  if (!target.has_dependent_launch() || turns_of(plan, target) > 1) return 0;
  constexpr double kManyWeightBytes = 16 << 10;
  constexpr double kShortClocks = 12000;
  const bool gains_by_overlap = !plan.has_ring() && weight_bytes(plan) >= kManyWeightBytes &&
                                estimate_clocks(plan, target) < kShortClocks;
  return gains_by_overlap != plan.tile.flips_spread ? under_half_of_shared(target)
                                                    : over_half_of_shared(target);
}

}  // namespace lissom::schedule::tensor_core
