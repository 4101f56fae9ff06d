#include "schedule/gpu/tensor_core/contraction.h"

#include <algorithm>

#include "base/error.h"
#include "kernel/walk.h"
#include "schedule/gpu/tensor_core/cost.h"
#include "schedule/gpu/tensor_core/epilogue.h"
#include "schedule/gpu/tensor_core/main_loop.h"
#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {
namespace {

struct Match {
  Contraction contraction;
  Access access;
  Problem problem;
};

bool is_transposed(const Contraction& contraction) {
  if (contraction.n.indices.empty()) return false;
  return std::ranges::any_of(contraction.stores, [&](const kernel::Store& store) {
    const auto stride =
        stride_of(offset_in(store.buffer, store.indices), contraction.n.indices.back());
    return stride && *stride != 1;
  });
}

std::optional<Match> match(const Task& task) {
  if (task.target.device != DeviceKind::Cuda) return {};
  const auto contraction = find_contraction(task.block());
  if (!contraction || !can_pack(task, *contraction)) return {};
  const DType half = contraction->a.type().dtype;
  if (!is_half(half) || contraction->b.type().dtype != half) return {};
  const auto access = as_access(contraction->a);
  if (!access || access->buffer->dtype != half || !can_gather(*contraction, *access)) return {};
  Problem problem = {.groups = contraction->batch.size().value(),
                     .rows = std::max<int64_t>(1, task.estimate(contraction->m.size())),
                     .columns = contraction->n.size().value(),
                     .depth = contraction->k.size().value()};
  if (problem.groups * problem.columns * problem.depth == 0) return {};
  problem.taps = problem.depth / contraction->k.indices.back().extent().value();
  for (const kernel::Expr& node : kernel::post_order(task.block())) {
    problem.operations += node->kind == kernel::ExprKind::Apply ? 1 : 0;
  }
  problem.is_transposed = is_transposed(*contraction);
  return Match{*contraction, *access, problem};
}

Scheduled build(const Task& task, const Match& found, const Tile& tile) {
  const Plan plan(found.problem, tile);
  if (!is_feasible(plan, task.target))
    fail("the tile ({}) does not suit {}", tile, task.kernel.name);
  Loops loops(task, plan.has_ring() ? "mma_ring" : "mma_direct");
  loops.kernel().reserved_shared = spreading_shared_bytes(plan, task.target);
  const Worker worker(loops, found.contraction, plan);

  // All that does not depend on the previous kernel overlaps it.
  Weights weights(worker);
  const auto main_loop = MainLoop::make(worker, weights);
  const Totals totals(worker);
  const Gather gather(worker, found.access);
  Epilogue epilogue(worker, totals.places());
  epilogue.load_columns();
  worker.run("barrier");
  main_loop->locate(gather);
  totals.meet();
  loops.wait_for_inputs();

  main_loop->start(gather);
  const bool early = epilogue.can_load_elements_early();
  if (early) epilogue.load_elements();
  const Sums sums(worker);
  main_loop->run(gather, sums);
  if (!early) epilogue.load_elements();
  totals.exchange(sums);
  epilogue.store(totals, sums);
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
  return build(task, *found, choose_tile(found->problem, task.target));
}

std::optional<Scheduled> schedule_with_tile(const Task& task, const Tile& tile) {
  const auto found = match(task);
  if (!found) return {};
  return build(task, *found, tile);
}

}  // namespace lissom::schedule::tensor_core
