#include "schedule/gpu/tensor_core/tile.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/str.h"

namespace lissom::schedule::tensor_core {
namespace {

constexpr int kThreadRegisters = 255;
constexpr int kMostWarps = 8;

// The steps of operands that fit the registers beside the sums, the weights and the addresses.
int steps_that_fit(const Plan& plan, int occupancy) {
  const Tile& tile = plan.tile;
  const int registers = std::min(kThreadRegisters, kRegisterFile / occupancy / plan.threads);
  const int others = tile.warpgroups ? 36 + 8 * tile.strips : 40 + 4 * tile.panels;
  const int moments = !plan.problem.has_moments ? 0 : plan.multiplies_moments() ? 4 : 2;
  return (registers - others - tile.strips * (8 * tile.panels + 3 + moments)) /
         (4 * tile.strips * plan.span());
}

int occupancy_of(const Plan& plan) {
  if (plan.is_persistent()) return 1;
  const int needed = plan.has_ring() ? 1 : std::min(plan.steps, 2);
  return steps_that_fit(plan, 2) >= needed ? 2 : 1;
}

// Evened out, so that the last round of the main loop is about as full as the others.
int steps_in_registers(const Plan& plan) {
  // Each step in flight is a copy of the loop's body, which takes time to compile.
  constexpr int kMostUnrolledUnits = 32;
  const int units = plan.tile.strips * (plan.tile.warpgroups ? 2 : plan.tile.panels);
  const int most =
      std::min(steps_that_fit(plan, plan.occupancy), std::max(2, kMostUnrolledUnits / units));
  if (most < 1) return 0;
  return static_cast<int>(divide_up(plan.steps, divide_up(plan.steps, most)));
}

bool suits_warpgroups(const Plan& plan, const kernel::Target& target) {
  const bool whole_steps = plan.has_ring() || plan.chunks % plan.span() == 0;
  return target.architecture == 90 && plan.tile.row_warps % kWarpgroup == 0 &&
         plan.tile.strips % 2 == 0 && whole_steps;
}

int64_t shared_bytes_of(const Plan& plan) {
  // Swizzled buffers start at multiples of 1 KB.
  const int alignment_and_barriers = plan.is_persistent() ? 2048 : 512;
  const int staged = plan.tile.teams * plan.rows * plan.tile.slabs * plan.slab_panels() * kPanel;
  const int rows = plan.panels * kPanel + (plan.has_ring() ? plan.ring_rows() : 0);
  const int partial_pieces = plan.parts > 1 ? plan.tile.depth_warps * plan.pieces : 0;
  const int moments = plan.shares_moments() ? plan.parts * plan.rows : 0;
  const int words = (partial_pieces * kWarpSize + moments) * kPieceLanes +
                    (plan.is_persistent() ? 0 : 2 * plan.rows);
  return int64_t{rows} * plan.weight_chunks * kChunkBytes + 4 * int64_t{words} +
         int64_t{staged} * plan.problem.result_bytes + alignment_and_barriers;
}

// Leaves out tiles in which whole warps have nothing to do, when a smaller tile would serve.
bool is_sensible(const Plan& plan) {
  const Tile& tile = plan.tile;
  const int64_t strips = divide_up(std::max<int64_t>(plan.problem.rows, 1), kStrip);
  const int fewer = tile.strips - (tile.warpgroups ? 2 : 1);
  if (fewer * tile.row_warps >= strips) return false;
  if (plan.panels > 1 && plan.panels - tile.panels >= plan.problem.panels()) return false;
  if (tile.panels > plan.problem.panels() || (tile.depth_warps - 1) * plan.span() >= plan.chunks)
    return false;
  return plan.is_persistent() || tile.stages <= std::max(3, plan.steps);
}

bool can_stage(const Plan& plan) {
  const int held = plan.tile.slabs;
  return plan.problem.result_bytes > 0 &&
         (plan.problem.has_residual ? plan.slabs() == held : plan.slabs() % held == 0);
}

bool can_persist(const Plan& plan) {
  const Tile& tile = plan.tile;
  constexpr int kAddresses = 40;
  constexpr int kTallestBox = 256;
  if (tile.slabs > 0 && !can_stage(plan)) return false;
  if (tile.pairs && (!plan.loads_boxes() || plan.column_tiles % 2 != 0)) return false;
  if (plan.loads_boxes() && plan.rows > kTallestBox * (tile.pairs ? 2 : 1)) return false;
  return tile.warpgroups && plan.warps == tile.row_warps && tile.cluster == 1 && tile.stages >= 2 &&
         plan.loop_registers() + kAddresses <= plan.team_registers();
}

// With the longest ring that fits, or that lets the weights stay.
void add_persistent_tile(const Problem& problem, const kernel::Target& target, Tile tile,
                         std::vector<Tile>& tiles) {
  constexpr int kLongestRing = 12;
  constexpr int kShortestRing = 3;
  std::optional<Tile> best;
  for (tile.stages = kLongestRing; tile.stages >= kShortestRing; --tile.stages) {
    const Plan plan(problem, tile);
    if (!is_feasible(plan, target) || !is_sensible(plan)) continue;
    if (!best || plan.keeps_weights()) best = tile;
    if (plan.keeps_weights()) break;
  }
  if (best) tiles.push_back(*best);
}

void add_persistent_variants(const Problem& problem, const kernel::Target& target, Tile tile,
                             std::vector<Tile>& tiles) {
  for (const bool pairs : {false, true}) {
    tile.pairs = pairs;
    for (tile.slabs = 0; tile.slabs <= Plan(problem, tile).slabs(); ++tile.slabs)
      add_persistent_tile(problem, target, tile, tiles);
  }
}

void add_persistent_tiles(const Problem& problem, const kernel::Target& target,
                          std::vector<Tile>& tiles) {
  for (const auto& [teams, warps] : {std::pair(1, 8), {2, 4}, {1, 12}, {3, 4}, {2, 8}}) {
    for (const int strips : {2, 4}) {
      for (int panels = 1; panels <= 8; ++panels) {
        add_persistent_variants(problem, target,
                                {.strips = strips,
                                 .panels = panels,
                                 .row_warps = warps,
                                 .warpgroups = true,
                                 .teams = teams},
                                tiles);
      }
    }
  }
}

std::vector<Tile> warp_arrangements() {
  std::vector<Tile> tiles;
  for (const int rows : {1, 2, 4, 8}) {
    for (const int columns : {1, 2, 4}) {
      for (const int depth : {1, 2, 3, 4, 6, 8}) {
        const int warps = rows * columns * depth;
        if (warps < 4 || warps > kMostWarps) continue;
        Tile tile = {.row_warps = rows, .column_warps = columns, .depth_warps = depth};
        tiles.push_back(tile);
        tile.warpgroups = true;
        if (rows % kWarpgroup == 0) tiles.push_back(tile);
      }
    }
  }
  return tiles;
}

}  // namespace

std::string to_string(const Problem& problem) {
  std::string text = str("{} x {} x {} x {} in {}, {} taps, {} operations, {} bytes read",
                         problem.groups, problem.rows, problem.columns, problem.depth,
                         problem.dtype, problem.taps, problem.operations, problem.read_bytes);
  if (problem.is_transposed) text += ", transposed";
  if (problem.has_moments) text += ", moments";
  if (problem.has_matrix) text += ", a matrix";
  return text;
}

std::string to_string(const Tile& tile) {
  std::string text = str("{}x{} a warp, {}x{}x{} warps, cluster of {}, {} stages",
                         tile.strips * kStrip, tile.panels * kPanel, tile.row_warps,
                         tile.column_warps, tile.depth_warps, tile.cluster, tile.stages);
  if (tile.warpgroups) text += ", in warpgroups";
  if (tile.teams > 0) text += str(", {} teams", tile.teams);
  if (tile.slabs > 0) text += str(", {} slabs", tile.slabs);
  if (tile.pairs) text += ", in pairs";
  if (tile.releases_late) text += ", late release";
  if (tile.flips_spread) text += ", other spread";
  return text;
}

Plan::Plan(const Problem& problem, const Tile& tile)
    : problem(problem),
      tile(tile),
      warps(tile.row_warps * tile.column_warps * tile.depth_warps),
      threads((is_persistent() ? tile.teams * warps + kWarpgroup : warps) * kWarpSize),
      rows(tile.row_warps * tile.strips * kStrip),
      panels(tile.column_warps * tile.panels),
      chunks(static_cast<int>(problem.chunks() / tile.cluster)),
      pieces(2 * rows / kStrip * panels),
      column_tiles(divide_up(problem.panels(), panels)),
      blocks(problem.groups * divide_up(problem.rows, rows) * column_tiles * tile.cluster),
      parts(tile.depth_warps * tile.cluster),
      warp_pieces(static_cast<int>(divide_up(pieces / tile.cluster, warps))),
      // The ring takes two chunks a warp, so that its copies read whole 128-byte lines.
      step_chunks(tile.depth_warps * (has_ring() ? 2 : span())),
      steps(static_cast<int>(std::max<int64_t>(1, divide_up(chunks, step_chunks)))),
      slots(is_persistent() ? tile.stages
            : has_ring()    ? std::min(tile.stages, steps)
                            : steps),
      weight_chunks(has_ring() ? slots * step_chunks : chunks) {
  occupancy = occupancy_of(*this);
  ahead = has_ring() ? slots - (slots < steps ? 1 : 0) : steps_in_registers(*this);
  shared_bytes = shared_bytes_of(*this);
}

bool Plan::keeps_weights() const {
  constexpr int kMostKinds = 8;  // The blocks must come in whole sets of them.
  return is_persistent() && slots % steps == 0 && problem.groups * column_tiles <= kMostKinds;
}

int Plan::slab_panels() const {
  return std::gcd(tile.panels, kLineBytes / kPanel / std::max(1, problem.result_bytes));
}

// Without boxes it holds an offset and a mask for every sixteenth row.
int Plan::producer_registers() const { return loads_boxes() ? 32 : rows > 128 ? 64 : 48; }

int Plan::loop_registers() const {
  return tile.strips * (8 * tile.panels + 8 + (problem.has_moments ? 2 : 0));
}

int Plan::team_registers() const {
  const int at_launch = kRegisterFile / threads / 8 * 8 * threads;
  const int producers = kWarpgroup * kWarpSize;
  return (at_launch - producers * producer_registers()) / (threads - producers) / 8 * 8;
}

int Plan::registers() const {
  if (is_persistent()) return kRegisterFile / threads;
  const int operands = 4 * tile.strips * (has_ring() ? 2 : span() * ahead);
  return std::min({kThreadRegisters, kRegisterFile / occupancy / threads,
                   48 + tile.strips * (8 * tile.panels + 3) + operands});
}

bool is_feasible(const Plan& plan, const kernel::Target& target) {
  const Tile& tile = plan.tile;
  if (tile.cluster > 1 && !target.has_clusters()) return false;
  if (plan.problem.chunks() % tile.cluster != 0 || plan.pieces % tile.cluster != 0) return false;
  if (tile.strips * tile.panels > 16 || plan.shared_bytes > target.shared_bytes) return false;
  if (tile.warpgroups && !suits_warpgroups(plan, target)) return false;
  if (plan.is_persistent()) return can_persist(plan);
  if (tile.slabs > 0 || tile.pairs || plan.ahead < std::min(plan.steps, 2)) return false;
  if (!plan.has_ring()) return true;
  // All threads copy equal shares of a stage.
  return kMostWarps % plan.warps == 0 && 2 * tile.strips % tile.column_warps == 0;
}

std::vector<Tile> candidate_tiles(const Problem& problem, const kernel::Target& target) {
  std::vector<Tile> tiles;
  const auto add_loops = [&](Tile tile) {
    // Clusters of other sizes leave too many multiprocessors unused.
    for (const int cluster : {1, 2, 4, 8}) {
      if (problem.chunks() % cluster != 0) continue;
      for (const int stages : {0, 3, 4, 6}) {
        tile.cluster = cluster;
        tile.stages = stages;
        const Plan plan(problem, tile);
        if (is_feasible(plan, target) && is_sensible(plan)) tiles.push_back(tile);
      }
    }
  };
  for (Tile tile : warp_arrangements()) {
    for (tile.strips = 1; tile.strips <= 8; ++tile.strips) {
      const int most_panels = tile.warpgroups ? 8 : 4;
      for (tile.panels = 1; tile.panels <= most_panels; ++tile.panels) add_loops(tile);
    }
  }
  add_persistent_tiles(problem, target, tiles);
  return tiles;
}

}  // namespace lissom::schedule::tensor_core
