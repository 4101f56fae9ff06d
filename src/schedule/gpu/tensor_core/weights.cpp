#include "schedule/gpu/tensor_core/weights.h"

#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Expr;
using kernel::Scope;

constexpr int kFragmentSize = kWarpSize * kVector;
constexpr int kVectorsOfChunk = kChunkWeights / kVector;

// [group][panel][chunk][fragment][lane][8], whatever the tile.
Packing packing_for(const Problem& problem) {
  const int64_t panel_size = problem.chunks() * kChunkWeights;
  const auto k_place = [](int64_t k) {
    const int64_t lane = k % kChunk / kVector;
    const int64_t fragment = k % kVector / 4 * 2;
    const int64_t element = k % 4 / 2 * 4 + k % 2;
    return k / kChunk * kChunkWeights + fragment * kFragmentSize + lane * kVector + element;
  };
  const auto n_place = [panel_size](int64_t n) {
    const int64_t lane = n % kPanel / kPieceLanes * 4;
    const int64_t fragment = n % kPieceLanes / 2;
    const int64_t element = n % 2 * 2;
    return n / kPanel * panel_size + fragment * kFragmentSize + lane * kVector + element;
  };
  return {.batch_stride = problem.panels() * panel_size, .k_place = k_place, .n_place = n_place};
}

}  // namespace

Weights::Weights(const Worker& worker) : worker_(worker) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  packed_ = loops.add_constant(
      "packed", pack_weights(loops.task(), worker.contraction, packing_for(plan.problem)));
  shared_ = loops.allocate("weights", packed_->dtype,
                           {plan.panels, plan.weight_chunks * kChunkWeights}, Scope::Shared, 128);
}

Expr Weights::source(const Dim& panel, const Dim& vector) const {
  const Problem& problem = worker_.plan.problem;
  // A tile that overhangs repeats the last panel, and its results are dropped.
  const Dim clamped = min(worker_.first_panel + panel, problem.panels() - 1);
  const Dim chunk =
      (worker_.group * problem.panels() + clamped) * problem.chunks() + worker_.first_chunk;
  return kernel::address(packed_, {chunk * kChunkWeights + vector * kVector});
}

Expr Weights::destination(const Dim& panel, const Dim& vector) const {
  return kernel::address(shared_, {panel, vector * kVector});
}

void Weights::request_all() {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  const int vectors = plan.chunks * kVectorsOfChunk;
  if (loops.target().has_clusters()) {
    arrived_ = kernel::address(loops.allocate("arrived", DType::U64, {1}, Scope::Shared, 8), {0});
    loops.when(equal(worker_.thread, 0), [&] {
      const int bytes = vectors * kVector * size_of(packed_->dtype);
      worker_.run("mbarrier_init", {arrived_}, {1});
      worker_.run("mbarrier_expect", {arrived_, as_int(plan.panels * bytes)});
      worker_.run("mbarrier_fence");
      for (int panel = 0; panel < plan.panels; ++panel) {
        worker_.run("bulk_copy",
                    {destination(panel, 0), source(panel, 0), as_int(bytes), arrived_});
      }
    });
    return;
  }
  loops.loop("pass", divide_up(vectors, plan.threads), [&](const Dim& pass) {
    const Dim vector = pass * plan.threads + worker_.thread;
    loops.when(less(vector, vectors), [&] {
      for (int panel = 0; panel < plan.panels; ++panel) {
        worker_.run("copy_async", {destination(panel, vector), source(panel, vector), as_bool(1)},
                    {0});
      }
    });
  });
  worker_.run("commit_copies");
}

void Weights::await_all() const {
  if (arrived_) {
    worker_.run("mbarrier_wait", {arrived_, as_int(0)});
    return;
  }
  worker_.run("wait_copies", {}, {0});
  worker_.run("barrier");
}

void Weights::request_step(const Dim& step, const Dim& slot) const {
  const Plan& plan = worker_.plan;
  const int vectors = plan.step_chunks * kVectorsOfChunk;
  for (int first = 0; first < vectors; first += plan.threads) {
    const Dim vector = first + worker_.thread;
    const Dim from = step * vectors + vector;
    const bool whole_steps = plan.chunks % plan.step_chunks == 0;
    const Dim wanted = whole_steps ? 1 : less(from, plan.chunks * kVectorsOfChunk);
    for (int panel = 0; panel < plan.panels; ++panel) {
      const Expr to = destination(panel, slot * vectors + vector);
      worker_.run("copy_async", {to, source(panel, from), as_bool(wanted)}, {0});
    }
  }
}

Expr Weights::fragment(const Dim& panel, const Dim& chunk, const Dim& index) const {
  const Dim position = chunk * kChunkWeights + index * kFragmentSize + worker_.lane * kVector;
  return kernel::load(shared_, {worker_.warp_panel + panel, position}, kVector);
}

}  // namespace lissom::schedule::tensor_core
