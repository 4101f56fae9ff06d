#include "schedule/gpu/tensor_core/ring.h"

namespace lissom::schedule::tensor_core {

using kernel::Scope;

Ring::Ring(const Worker& worker, int threads)
    : worker_(worker),
      filler_(worker.thread % threads),
      row_vectors_(worker.plan.step_chunks * kChunkVectors),
      row_stride_(threads / row_vectors_) {
  const Plan& plan = worker.plan;
  vectors_ = worker.loops.allocate(
      "ring", worker.contraction.a.type().dtype,
      {plan.weight_chunks, plan.ring_rows() * kChunkVectors, plan.problem.vector}, Scope::Shared,
      128);
}

Gather::Term Ring::term(const Gather& gather, const Dim& step) const {
  return gather.term(step * row_vectors_ + filler_ % row_vectors_);
}

void Ring::fetch(const Gather& gather, std::span<const Gather::Row> rows, const Gather::Term& term,
                 const Dim& slot) const {
  const Dim vector = filler_ % row_vectors_;
  const Dim chunk = slot * worker_.plan.step_chunks + vector / kChunkVectors;
  // Only a window reads a vector more than once.
  const int cached = worker_.plan.problem.taps > 1 ? 1 : 0;
  Dim row = first_row();
  for (const Gather::Row& located : rows) {
    const auto [position, wanted] = gather.source(located, term);
    const kernel::Expr to =
        address(vectors_, {chunk, row * kChunkVectors + vector % kChunkVectors, 0});
    worker_.run("copy_async", {to, address(gather.buffer(), {position}), as_bool(wanted)},
                {cached});
    row += row_stride_;
  }
}

kernel::Buffer Ring::read(const Dim& chunk, int count) const {
  Loops& loops = worker_.loops;
  const int strips = worker_.plan.tile.strips;
  const int terms = worker_.plan.problem.vector;
  auto operands = loops.allocate("operands", vectors_->dtype, {count, strips, terms}, Scope::Local);
  loops.unrolled("strip", strips, [&](const Dim& strip) {
    const Dim vector = (worker_.warp_strip + strip) * kStrip * kChunkVectors + worker_.lane;
    for (int slot = 0; slot < count; ++slot) {
      loops.store(operands, {slot, strip, 0}, load(vectors_, {chunk + slot, vector, 0}, terms));
    }
  });
  return operands;
}

}  // namespace lissom::schedule::tensor_core
