// Packs the constant factor, and brings a block's share of it into shared memory.
//
// They are packed as the matrices that tensor cores read from shared memory, each a band of 8
// columns by a vector of terms. Both the terms of a chunk and the columns of a panel are permuted,
// so that 16 plain bytes of a row are a lane's share of the other operand and its results are four
// neighbouring columns. So nothing is transposed at run time.
#pragma once

#include "schedule/gpu/tensor_core/worker.h"
#include "schedule/pack.h"

namespace lissom::schedule::tensor_core {

// GEMV reads halves in this form too.
Packing packing_for(const Problem& problem);

class Weights {
 public:
  explicit Weights(const Worker& worker);

  // Starts to copy all of the block's weights.
  void request_all();
  void await_all() const;

  // Starts to bring them into the second-level cache, from where a ring gets them in time.
  void prefetch_all() const;
  // Starts this thread's copies for one step of a ring.
  void request_step(const Dim& step, const Dim& slot) const;

  // The same for all of the step, by one thread, which arrives at the mbarrier that counts them.
  void request_step_in_bulk(const Dim& step, const Dim& slot, const kernel::Expr& arrived) const;

  // In these, `chunk` counts from the first that shared memory holds.
  //
  // An mma's A operand, for half of a chunk and for one of the warp's pairs of bands.
  kernel::Expr fragment(const Dim& pair, const Dim& chunk, const Dim& half) const;
  // Starts to add the products of `rows` with all the warp's panels to the sums at an address.
  void multiply_in_warpgroup(const kernel::Expr& sums, const kernel::Expr& rows, const Dim& chunk,
                             const Dim& half) const;

 private:
  // Vectors count within the block's panels of one chunk.
  kernel::Expr source(const Dim& chunk, const Dim& vector) const;
  kernel::Expr destination(const Dim& chunk, const Dim& vector) const;
  Dim existing_vectors() const;
  void copy(const Dim& index, const Dim& first_chunk, const Dim& first_held) const;

  const Worker& worker_;
  kernel::Buffer packed_;
  kernel::Buffer shared_;
  kernel::Expr arrived_;  // The mbarrier of bulk copies, if there are any.
};

}  // namespace lissom::schedule::tensor_core
