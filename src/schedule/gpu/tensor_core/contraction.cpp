#include "schedule/gpu/tensor_core/contraction.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "kernel/walk.h"
#include "schedule/gpu/tensor_core/cost.h"
#include "schedule/gpu/tensor_core/epilogue.h"
#include "schedule/gpu/tensor_core/main_loop.h"
#include "schedule/gpu/tensor_core/persistent.h"
#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {
namespace {

struct Match {
  Contraction contraction;
  Access access;
  Matrices matrices;
  Problem problem;
};

// Bytes stand in a block as i32 that are widened as they are loaded.
bool suits_tensor_cores(const Task& task, const Contraction& contraction, const Access& access) {
  const DType dtype = contraction.a.type().dtype;
  if (contraction.b.type().dtype != dtype) return false;
  if (dtype != DType::I32) {
    const bool is_tf32 = dtype == DType::F32 && task.allows_tf32;
    return (is_half(dtype) || is_tf32) && access.buffer->dtype == dtype;
  }
  const auto weights = as_access(contraction.b);
  return weights && is_byte(weights->buffer->dtype) && is_byte(access.buffer->dtype) &&
         moments_in(contraction).empty();
}

bool is_transposed(const Contraction& contraction) {
  if (contraction.n.indices.empty()) return false;
  return std::ranges::any_of(contraction.stores, [&](const kernel::Store& store) {
    const auto stride =
        stride_of(offset_in(store.buffer, store.indices), contraction.n.indices.back());
    return stride && *stride != 1 && *stride != 0;
  });
}

// What does not follow from the dot is mostly done once for a row or a column.
int operations_after_dot(const Contraction& contraction) {
  std::unordered_set<const kernel::ExprNode*> following = {contraction.dot.get()};
  const auto follows = [&](const kernel::Expr& node) { return following.contains(node.get()); };
  int count = 0;
  for (const kernel::Expr& node : kernel::post_order(kernel::Block{{}, contraction.stores})) {
    if (std::ranges::none_of(node->operands, follows)) continue;
    following.insert(node.get());
    count += node->kind == kernel::ExprKind::Apply ? 1 : 0;
  }
  return count;
}

std::optional<Match> match(const Task& task) {
  const auto contraction = find_contraction_with_moments(task.block());
  if (!contraction || !can_pack(task, *contraction)) return {};
  const auto access = as_access(contraction->a);
  if (!access || !suits_tensor_cores(task, *contraction, *access) ||
      !can_gather(*contraction, *access)) {
    return {};
  }
  Problem problem = {.groups = contraction->batch.size().value(),
                     .rows = likely(task, contraction->m),
                     .columns = contraction->n.size().value(),
                     .depth = contraction->k.size().value()};
  if (problem.groups * problem.columns * problem.depth == 0) return {};
  problem.taps = problem.depth / contraction->k.indices.back().extent().value();
  problem.operations = operations_after_dot(*contraction);
  problem.is_transposed = is_transposed(*contraction);
  problem.dtype = access->buffer->dtype;
  problem.read_bytes = EpilogueLoads(*contraction).element_bytes;
  problem.has_moments = !moments_in(*contraction).empty();
  const Matrices matrices(*contraction, *access);
  problem.has_matrix = static_cast<bool>(matrices.factor);
  problem.result_bytes = matrices.result ? size_of(matrices.result.parameter->dtype) : 0;
  problem.has_residual = static_cast<bool>(matrices.residual);
  return Match{*contraction, *access, matrices, problem};
}

void write_one_tile(const Worker& worker, const Access& access) {
  const Plan& plan = worker.plan;
  // All that does not depend on the previous kernel overlaps it.
  Weights weights(worker);
  const auto main_loop = MainLoop::make(worker, weights);
  Totals totals(worker);
  const Gather gather(worker, access);
  Epilogue epilogue(worker, totals.places());
  epilogue.load_columns();
  worker.loops.run("barrier");
  main_loop->locate(gather);
  totals.meet();
  const bool overlaps = worker.loops.target().has_dependent_launch();
  if (overlaps) worker.loops.run("wait_for_previous");
  if (overlaps && !plan.tile.releases_late) worker.loops.run("release_next");

  main_loop->start(gather);
  constexpr int kSpareBytes = 96;  // Of a thread's registers during the main loop.
  const bool early = plan.problem.read_bytes * kPieceLanes * plan.warp_pieces <= kSpareBytes;
  if (early) epilogue.load_elements();
  const Sums sums(worker);
  main_loop->run(gather, sums);
  if (overlaps && plan.tile.releases_late) worker.loops.run("release_next");
  if (!early) epilogue.load_elements();
  totals.exchange(sums);
  epilogue.store(totals, sums);
}

Scheduled build(const Task& task, const Match& found, const Tile& tile) {
  const Plan plan(found.problem, tile);
  if (!is_feasible(plan, task.target))
    fail("the tile ({}) does not suit {}", tile, task.kernel.name);
  Loops loops(task, plan.is_persistent() ? "mma_persistent"
                    : plan.has_ring()    ? "mma_ring"
                                         : "mma_direct");
  loops.kernel().reserved_shared = spreading_shared_bytes(plan, task.target);
  Worker worker(loops, found.contraction, plan);
  plan.is_persistent() ? write_persistent(worker, found.access, found.matrices)
                       : write_one_tile(worker, found.access);
  return std::move(loops).finish();
}

}  // namespace

std::optional<Problem> find_problem(const Task& task) {
  const auto found = match(task);
  if (!found) return {};
  return found->problem;
}

std::optional<Scheduled> schedule_contraction(const Task& task) {
  const auto found = match(task);
  if (!found) return {};
  const std::vector<Tile> tiles = likely_tiles(found->problem, task.target);
  const Tile& tile = tiles[task.choice % tiles.size()];
  Scheduled scheduled = build(task, *found, tile);
  scheduled.choices = static_cast<int>(tiles.size());
  scheduled.description = str("{}: {}", found->problem, tile);
  return scheduled;
}

std::optional<Scheduled> schedule_with_tile(const Task& task, const Tile& tile) {
  const auto found = match(task);
  if (!found) return {};
  return build(task, *found, tile);
}

}  // namespace lissom::schedule::tensor_core
