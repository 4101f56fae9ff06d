#include "schedule/gpu/tensor_core/ring.h"

namespace lissom::schedule::tensor_core {

using kernel::Scope;

Ring::Ring(const Worker& worker, int threads)
    : worker_(worker),
      filler_(worker.thread % threads),
      row_vectors_(worker.plan.step_chunks * kChunkVectors),
      row_stride_(threads / row_vectors_) {
  const Plan& plan = worker.plan;
  const Problem& problem = plan.problem;
  if (plan.loads_boxes()) {
    vectors_ = worker.loops.allocate_swizzled(
        "ring", problem.dtype, {plan.slots, plan.rows, row_vectors_ * problem.vector()});
    return;
  }
  vectors_ = worker.loops.allocate(
      "ring", problem.dtype,
      {plan.weight_chunks, plan.ring_rows() * kChunkVectors, problem.vector()}, Scope::Shared, 128);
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
    worker_.loops.run("copy_async",
                      {to, address(gather.buffer(), {position}), kernel::holds(wanted)}, {cached});
    row += row_stride_;
  }
}

void Ring::fetch_box(const kernel::Buffer& matrix, const Dim& first_column, const Dim& slot,
                     const kernel::Expr& arrived) const {
  const Plan& plan = worker_.plan;
  const int rows = plan.rows / (plan.tile.pairs ? 2 : 1);
  const Dim first = plan.tile.pairs ? worker_.block % 2 * rows : 0;
  std::vector<kernel::Expr> operands = {address(vectors_, {slot, first, 0}),
                                        address(matrix, {worker_.first_row + first, first_column}),
                                        arrived};
  if (plan.tile.pairs) operands.push_back(as_int(0b11));
  worker_.loops.run("mbarrier_expect", {arrived, as_int(plan.rows * kLineBytes)});
  worker_.loops.run("tma_load", std::move(operands), {rows, row_vectors_ * plan.problem.vector()});
}

Shape Ring::position_of(const Dim& chunk, const Dim& strip) const {
  const Plan& plan = worker_.plan;
  const Dim row = (worker_.warp_strip + strip) * kStrip + worker_.lane_row;
  const Dim vector = worker_.lane % kChunkVectors;
  if (!plan.loads_boxes()) return {chunk, recombine(row * kChunkVectors + vector), 0};
  return {chunk / 2, row, (chunk % 2 * kChunkVectors + vector) * plan.problem.vector()};
}

kernel::Buffer Ring::read(const Dim& chunk, int count) const {
  Loops& loops = worker_.loops;
  const int strips = worker_.plan.tile.strips;
  const int terms = worker_.plan.problem.vector();
  auto operands = loops.allocate("operands", vectors_->dtype, {count, strips, terms}, Scope::Local);
  loops.unrolled("strip", strips, [&](const Dim& strip) {
    for (int slot = 0; slot < count; ++slot) {
      loops.store(operands, {slot, strip, 0},
                  load(vectors_, position_of(chunk + slot, strip), terms));
    }
  });
  return operands;
}

}  // namespace lissom::schedule::tensor_core
