// Packs the constant factor, and brings a block's share of it into shared memory.
//
// The weights are the mma's A operand and the rows its B operand. Packing permutes both the terms
// and the columns, so that 16 plain bytes of a row are a lane's B operands for a chunk and its
// results are four neighbouring columns. Nothing is transposed at run time, and a tile's rows come
// in eights.
#pragma once

#include "schedule/gpu/tensor_core/worker.h"

namespace lissom::schedule::tensor_core {

// A chunk of a panel is this many A operands. Fragment f has the terms 4 * (f / 2) to
// 4 * (f / 2) + 3 of each lane's eight, and the columns 2 * (f % 2) and the next of its four.
inline constexpr int kFragments = 4;

class Weights {
 public:
  explicit Weights(const Worker& worker);

  // Starts to copy all of the block's weights. A barrier must come before await_all().
  void request_all();
  void await_all() const;

  // Starts this thread's copies for one step of a ring.
  void request_step(const Dim& step, const Dim& slot) const;

  // This lane's part of an A operand. `panel` counts from the warp's first, and `chunk` from the
  // first that shared memory holds.
  kernel::Expr fragment(const Dim& panel, const Dim& chunk, const Dim& index) const;

 private:
  kernel::Expr source(const Dim& panel, const Dim& vector) const;
  kernel::Expr destination(const Dim& panel, const Dim& vector) const;

  const Worker& worker_;
  kernel::Buffer packed_;
  kernel::Buffer shared_;
  kernel::Expr arrived_;  // The mbarrier of bulk copies, if there are any.
};

}  // namespace lissom::schedule::tensor_core
