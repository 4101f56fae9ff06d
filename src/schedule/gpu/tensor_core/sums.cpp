// A warp alone takes the weights as the A operand, so that its rows come in eights, and keeps
// sums[strip, pair of bands, 4]. A warpgroup takes them as B, the operand that it reads from shared
// memory, and keeps sums[pair of strips, band, 4].
#include "schedule/gpu/tensor_core/sums.h"

#include "kernel/intrinsics.h"

namespace lissom::schedule::tensor_core {

using kernel::Buffer;
using kernel::Expr;
using kernel::load;

Corner corner_of_piece(const Worker& worker, const Dim& parity) {
  const Dim& across = worker.lane_row;
  const Dim along = worker.lane % 4 * 2 + parity;
  const auto column = [](const Dim& in_band) { return in_band % 2 * 16 + in_band / 2 * 4; };
  if (worker.plan.tile.warpgroups) return {across, column(along)};
  return {along, column(across)};
}

Sums::Sums(const Worker& worker) : worker_(worker) {
  const Tile& tile = worker.plan.tile;
  const int together = tile.warpgroups ? 2 : 1;
  const int lanes = 2 * kPieceLanes * tile.panels * together;
  const DType dtype = worker.contraction.dot.type().dtype;
  sums_ =
      worker.loops.allocate("sums", dtype, {tile.strips / together, lanes}, kernel::Scope::Local);
  worker.loops.unrolled("strip", tile.strips / together, [&](const Dim& strip) {
    worker.loops.store(sums_, {strip, 0}, kernel::constant({dtype, lanes}, 0));
  });
  if (worker.plan.problem.has_moments) moments.emplace(worker);
}

void Sums::add_products(const Weights& weights, const Dim& chunk, int count, const Buffer& operands,
                        int slot) const {
  const bool together = worker_.plan.tile.warpgroups;
  if (operands->dtype == DType::F32) {
    const int lanes = count * worker_.plan.tile.strips * worker_.plan.problem.vector();
    worker_.loops.store(operands, {slot, 0, 0},
                        kernel::intrinsic("round_to_tf32", {load(operands, {slot, 0, 0}, lanes)}));
  }
  if (together) worker_.loops.run("warpgroup_begin");
  for (int i = 0; i < count; ++i) {
    together ? add_in_warpgroup(weights, chunk + i, operands, slot + i)
             : add_in_warp(weights, chunk + i, operands, slot + i);
  }
  if (together) worker_.loops.run("warpgroup_commit");
  if (!moments) return;
  for (int i = slot; i < slot + count; ++i) {
    worker_.loops.unrolled("strip", worker_.plan.tile.strips, [&](const Dim& strip) {
      moments->add(strip, factor(operands, i, strip, 0, 4));
    });
  }
}

void Sums::wait(int pending) const {
  if (!worker_.plan.tile.warpgroups) return;
  std::vector<Expr> finished;
  if (pending == 0) finished.push_back(kernel::address(sums_, {0, 0}));
  worker_.loops.run("warpgroup_wait", std::move(finished), {pending});
}

Expr Sums::factor(const Buffer& operands, int slot, const Dim& strip, const Dim& word,
                  int words) const {
  const int terms = worker_.plan.problem.vector() / 4;
  return load(operands, {slot, strip, word * terms}, words * terms);
}

void Sums::add_in_warp(const Weights& weights, const Dim& chunk, const Buffer& operands,
                       int slot) const {
  Loops& loops = worker_.loops;
  const Tile& tile = worker_.plan.tile;
  // The two products for the same sums lie far apart, since the second waits for the first.
  loops.unrolled("half", 2, [&](const Dim& half) {
    loops.unrolled("pair", int64_t{2} * tile.panels, [&](const Dim& pair) {
      const Expr a = loops.let("a", weights.fragment(pair, chunk, half));
      loops.unrolled("strip", tile.strips, [&](const Dim& strip) {
        const Expr b = factor(operands, slot, strip, 2 * half, 2);
        const Expr sum = load(sums_, {strip, 4 * pair}, 4);
        loops.store(sums_, {strip, 4 * pair}, kernel::intrinsic("mma", {a, b, sum}));
      });
    });
  });
}

void Sums::add_in_warpgroup(const Weights& weights, const Dim& chunk, const Buffer& operands,
                            int slot) const {
  for (int half = 0; half < 2; ++half) {
    for (int pair = 0; pair < worker_.plan.tile.strips / 2; ++pair) {
      std::vector<Expr> words;
      words.reserve(4);
      for (int i = 0; i < 4; ++i)
        words.push_back(factor(operands, slot, 2 * pair + i % 2, 2 * half + i / 2, 1));
      weights.multiply_in_warpgroup(kernel::address(sums_, {pair, 0}), join_lanes(std::move(words)),
                                    chunk, half);
    }
  }
}

Expr Sums::piece(int panel, int strip, int parity) const {
  std::vector<Expr> columns;
  for (int band = kPieceLanes * panel; band < kPieceLanes * (panel + 1); ++band) {
    columns.push_back(worker_.plan.tile.warpgroups
                          ? load(sums_, {strip / 2, 4 * band + strip % 2 * 2 + parity})
                          : load(sums_, {strip, 2 * band + parity}));
  }
  return join_lanes(std::move(columns));
}

}  // namespace lissom::schedule::tensor_core
