#include "schedule/gpu/tensor_core/weights.h"

#include <algorithm>

#include "base/tf32.h"
#include "kernel/intrinsics.h"
#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Expr;
using kernel::Scope;

// Sizes in vectors, within one chunk.
constexpr int kBand = 8;
constexpr int kBandVectors = kBand * kChunkVectors;
constexpr int kPanelVectors = kPanel * kChunkVectors;

// A step of a persistent block has two chunks, the last of which may be zeros.
int64_t packed_chunks(const Problem& problem) { return divide_up(problem.chunks(), 2) * 2; }

Tensor pack(const Worker& worker) {
  Tensor packed =
      pack_weights(worker.loops.task(), worker.contraction, packing_for(worker.plan.problem));
  if (packed.dtype() != DType::F32) return packed;
  Tensor rounded(DType::F32, packed.shape());
  const std::span values(reinterpret_cast<const float*>(packed.data()), packed.count());
  std::ranges::transform(values, reinterpret_cast<float*>(rounded.mutable_data()), round_to_tf32);
  return rounded;
}

}  // namespace

// [group][chunk][band][matrix][column][term], whatever the tile.
Packing packing_for(const Problem& problem) {
  const int64_t vector = problem.vector();
  const int64_t chunk_size = problem.panels() * kPanelVectors * vector;
  // Lane q of four loads vector q of a chunk, and holds word q of each matrix.
  const auto k_place = [=, word = vector / 4](int64_t k) {
    return k / vector / kChunkVectors * chunk_size + k % vector / word * kBand * vector +
           k / vector % kChunkVectors * word + k % word;
  };
  // A lane's results lie at the same place in each of a panel's bands.
  const auto n_place = [=](int64_t n) {
    const int64_t quad = n % kPanel / kPieceLanes;
    return (n / kPanel * kPanelVectors + n % kPieceLanes * kBandVectors + quad % 4 * 2 + quad / 4) *
           vector;
  };
  return {packed_chunks(problem) * chunk_size, k_place, n_place};
}

Weights::Weights(const Worker& worker) : worker_(worker) {
  const Plan& plan = worker.plan;
  packed_ = worker.loops.add_constant("packed", pack(worker));
  shared_ = worker.loops.allocate(
      "weights", packed_->dtype,
      {plan.weight_chunks, plan.panels * kPanelVectors, plan.problem.vector()}, Scope::Shared, 128);
}

Expr Weights::source(const Dim& chunk, const Dim& vector) const {
  const Problem& problem = worker_.plan.problem;
  const Dim chunks_before = worker_.group * packed_chunks(problem) + worker_.first_chunk + chunk;
  const Dim panel = chunks_before * problem.panels() + worker_.first_panel;
  return kernel::address(packed_, {(panel * kPanelVectors + vector) * problem.vector()});
}

Expr Weights::destination(const Dim& chunk, const Dim& vector) const {
  return kernel::address(shared_, {chunk, vector, 0});
}

// Where a tile overhangs the last panel, it multiplies whatever is there and drops the results.
Dim Weights::existing_vectors() const {
  const Plan& plan = worker_.plan;
  if (plan.problem.panels() % plan.panels == 0) return plan.panels * kPanelVectors;
  return min(plan.problem.panels() - worker_.first_panel, plan.panels) * kPanelVectors;
}

// The vector with this index among those of some chunks.
void Weights::copy(const Dim& index, const Dim& first_chunk, const Dim& first_held) const {
  const Plan& plan = worker_.plan;
  const Dim chunk = index / (plan.panels * kPanelVectors);
  const Dim vector = index % (plan.panels * kPanelVectors);
  Dim wanted = less(vector, existing_vectors());
  if (plan.chunks % plan.step_chunks != 0) wanted *= less(first_chunk + chunk, plan.chunks);
  worker_.loops.run("copy_async",
                    {destination(first_held + chunk, vector), source(first_chunk + chunk, vector),
                     kernel::holds(wanted)},
                    {0});
}

void Weights::request_all() {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  if (!loops.target().has_clusters()) {
    const int vectors = plan.chunks * plan.panels * kPanelVectors;
    loops.loop("pass", ceil_div(vectors, plan.threads), [&](const Dim& pass) {
      const Dim index = pass * plan.threads + worker_.thread;
      loops.when(less(index, vectors), [&] { copy(index, 0, 0); });
    });
    loops.run("commit_copies");
    return;
  }
  const Dim bytes = existing_vectors() * kVectorBytes;
  arrived_ = kernel::address(loops.allocate("arrived", DType::U64, {1}, Scope::Shared, 8), {0});
  loops.when(equal(worker_.thread, 0), [&] {
    loops.run("mbarrier_init", {arrived_}, {1});
    loops.run("mbarrier_expect", {arrived_, as_int(plan.chunks * bytes)});
    loops.run("mbarrier_fence");
  });
  loops.run("barrier");
  loops.when(equal(worker_.lane, 0), [&] {
    loops.loop("pass", ceil_div(plan.chunks - worker_.warp, plan.warps), [&](const Dim& pass) {
      const Dim chunk = pass * plan.warps + worker_.warp;
      loops.run("bulk_copy", {destination(chunk, 0), source(chunk, 0), as_int(bytes), arrived_});
    });
  });
}

void Weights::await_all() const {
  if (arrived_) {
    worker_.loops.run("mbarrier_wait", {arrived_, as_int(0)});
    return;
  }
  worker_.loops.run("wait_copies", {}, {0});
  worker_.loops.run("barrier");
}

void Weights::prefetch_all() const {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  if (!loops.target().has_clusters() || (plan.ahead == plan.steps && !plan.is_persistent())) return;
  // The blocks of other rows read the same weights, so the first few share the work.
  const Dim sharers =
      min(ceil_div(worker_.contraction.m.size(), plan.rows),
          std::max<int64_t>(1, loops.target().multiprocessors / 2 / plan.column_tiles));
  const Dim first = worker_.first_row / plan.rows * (plan.threads / kWarpSize) + worker_.warp;
  const Dim stride = loops.bind("stride", max(sharers, 1) * (plan.threads / kWarpSize));
  loops.when(equal(worker_.lane, 0) * less(first, stride), [&] {
    loops.loop("pass", ceil_div(plan.chunks - first, stride), [&](const Dim& pass) {
      loops.run("bulk_prefetch",
                {source(pass * stride + first, 0), as_int(existing_vectors() * kVectorBytes)});
    });
  });
}

void Weights::request_step(const Dim& step, const Dim& slot) const {
  const Plan& plan = worker_.plan;
  for (int first = 0; first < plan.step_chunks * plan.panels * kPanelVectors;
       first += plan.threads) {
    copy(first + worker_.thread, step * plan.step_chunks, slot * plan.step_chunks);
  }
}

void Weights::request_step_in_bulk(const Dim& step, const Dim& slot, const Expr& arrived) const {
  const int chunks = worker_.plan.step_chunks;
  const Dim bytes = existing_vectors() * kVectorBytes;
  worker_.loops.run("mbarrier_expect", {arrived, as_int(chunks * bytes)});
  for (int i = 0; i < chunks; ++i) {
    worker_.loops.run("bulk_copy", {destination(slot * chunks + i, 0), source(step * chunks + i, 0),
                                    as_int(bytes), arrived});
  }
}

Expr Weights::fragment(const Dim& pair, const Dim& chunk, const Dim& half) const {
  const Dim matrix = worker_.lane / kBand;
  const Dim vector = worker_.warp_panel * kPanelVectors + (2 * pair + matrix % 2) * kBandVectors +
                     (2 * half + matrix / 2) * kBand + worker_.lane % kBand;
  return kernel::intrinsic("load_matrix", {destination(chunk, vector)}, {4, 0});
}

void Weights::multiply_in_warpgroup(const Expr& sums, const Expr& rows, const Dim& chunk,
                                    const Dim& half) const {
  const Expr first = destination(chunk, worker_.warp_panel * kPanelVectors + 2 * half * kBand);
  worker_.loops.run("warpgroup_mma", {sums, rows, first},
                    {worker_.plan.tile.panels * kPanel, kBandVectors * kVectorBytes, 0});
}

}  // namespace lissom::schedule::tensor_core
