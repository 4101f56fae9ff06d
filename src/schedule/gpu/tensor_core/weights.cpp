#include "schedule/gpu/tensor_core/weights.h"

#include "kernel/intrinsics.h"
#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Expr;
using kernel::Scope;

constexpr int kBand = 8;
constexpr int kPanelBands = kPanel / kBand;
constexpr int kMatrixSize = kBand * kVector;
constexpr int kChunkSize = kBand * kChunk;  // Of one band, as are the vectors.
constexpr int kVectorsOfChunk = kChunkSize / kVector;

// [group][band][matrix][column][term], whatever the tile.
Packing packing_for(const Problem& problem) {
  const int64_t band_size = problem.chunks() * kChunkSize;
  // Lane q of four loads the terms from 8q on, and holds terms 2q and 2q + 1 of each matrix.
  const auto k_place = [](int64_t k) {
    const int64_t matrix = k / kChunk * kChunkVectors + k % kVector / 2;
    return matrix * kMatrixSize + k % kChunk / kVector * 2 + k % 2;
  };
  // A lane's results lie at the same place in each of a panel's bands.
  const auto n_place = [band_size](int64_t n) {
    const int64_t band = n / kPanel * kPanelBands + n % kPieceLanes;
    const int64_t quad = n % kPanel / kPieceLanes;
    return band * band_size + (quad % 4 * 2 + quad / 4) * kVector;
  };
  return {problem.panels() * kPanelBands * band_size, k_place, n_place};
}

}  // namespace

Weights::Weights(const Worker& worker) : worker_(worker) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  packed_ = loops.add_constant(
      "packed", pack_weights(loops.task(), worker.contraction, packing_for(plan.problem)));
  shared_ = loops.allocate("weights", packed_->dtype,
                           {plan.panels * kPanelBands, plan.weight_chunks * kChunkSize},
                           Scope::Shared, 128);
}

Expr Weights::source(const Dim& band, const Dim& vector) const {
  const Problem& problem = worker_.plan.problem;
  // A tile that overhangs repeats the last panel, and its results are dropped.
  const Dim panel = worker_.group * problem.panels() +
                    min(worker_.first_panel + band / kPanelBands, problem.panels() - 1);
  const Dim chunk =
      (panel * kPanelBands + band % kPanelBands) * problem.chunks() + worker_.first_chunk;
  return kernel::address(packed_, {chunk * kChunkSize + vector * kVector});
}

Expr Weights::destination(const Dim& band, const Dim& vector) const {
  return kernel::address(shared_, {band, vector * kVector});
}

void Weights::request_all() {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  const int bands = plan.panels * kPanelBands;
  const int vectors = plan.chunks * kVectorsOfChunk;
  if (loops.target().has_clusters()) {
    arrived_ = kernel::address(loops.allocate("arrived", DType::U64, {1}, Scope::Shared, 8), {0});
    loops.when(equal(worker_.thread, 0), [&] {
      const int bytes = vectors * kVector * size_of(packed_->dtype);
      worker_.run("mbarrier_init", {arrived_}, {1});
      worker_.run("mbarrier_expect", {arrived_, as_int(bands * bytes)});
      worker_.run("mbarrier_fence");
      const int at_once = plan.tile.cluster == 1 ? kPanelBands : 1;  // Bands that are contiguous.
      loops.loop("copy", bands / at_once, [&](const Dim& copy) {
        const Dim band = copy * at_once;
        worker_.run("bulk_copy",
                    {destination(band, 0), source(band, 0), as_int(at_once * bytes), arrived_});
      });
    });
    return;
  }
  loops.loop("pass", ceil_div(bands * vectors, plan.threads), [&](const Dim& pass) {
    const Dim index = pass * plan.threads + worker_.thread;
    loops.when(less(index, bands * vectors), [&] {
      const Expr to = destination(index / vectors, index % vectors);
      worker_.run("copy_async", {to, source(index / vectors, index % vectors), as_bool(1)}, {0});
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

void Weights::prefetch_all() const {
  const Plan& plan = worker_.plan;
  if (!worker_.loops.target().has_clusters() || plan.ahead == plan.steps) return;
  // The blocks of other rows read the same weights.
  const Dim chosen = equal(worker_.first_row, 0) * less(worker_.thread, plan.panels * kPanelBands);
  worker_.loops.when(chosen, [&] {
    const int bytes = plan.chunks * kChunkSize * size_of(packed_->dtype);
    worker_.run("bulk_prefetch", {source(worker_.thread, 0), as_int(bytes)});
  });
}

void Weights::request_step(const Dim& step, const Dim& slot) const {
  const Plan& plan = worker_.plan;
  const int vectors = plan.step_chunks * kVectorsOfChunk;
  const bool whole_steps = plan.chunks % plan.step_chunks == 0;
  for (int first = 0; first < plan.panels * kPanelBands * vectors; first += plan.threads) {
    const Dim band = first / vectors + worker_.thread / vectors;
    const Dim vector = first % vectors + worker_.thread % vectors;
    const Dim from = step * vectors + vector;
    const Dim wanted = whole_steps ? 1 : less(from, plan.chunks * kVectorsOfChunk);
    const Expr to = destination(band, slot * vectors + vector);
    worker_.run("copy_async", {to, source(band, from), as_bool(wanted)}, {0});
  }
}

Expr Weights::fragment(const Dim& pair, const Dim& chunk, const Dim& half) const {
  const Dim matrix = worker_.lane / kBand;
  const Dim band = worker_.warp_panel * kPanelBands + 2 * pair + matrix % 2;
  const Dim vector =
      chunk * kVectorsOfChunk + (2 * half + matrix / 2) * kBand + worker_.lane % kBand;
  return kernel::intrinsic("load_matrix", {destination(band, vector)}, {4, 0});
}

Expr Weights::multiply_in_warpgroup(const Expr& rows, const Dim& chunk, const Expr& sums) const {
  const Expr first = destination(worker_.warp_panel * kPanelBands, chunk * kVectorsOfChunk);
  return kernel::intrinsic("warpgroup_mma", {rows, first, sums},
                           {worker_.plan.weight_chunks * kChunkSize});
}

}  // namespace lissom::schedule::tensor_core
