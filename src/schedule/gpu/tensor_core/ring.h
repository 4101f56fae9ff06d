// The rows of the run-time factor in shared memory, for a few steps of the main loop.
#pragma once

#include "schedule/gpu/tensor_core/gather.h"

namespace lissom::schedule::tensor_core {

class Ring {
 public:
  // Unless the plan loads boxes, it is filled by that many neighbouring threads, each of which
  // copies one vector of some rows.
  Ring(const Worker& worker, int threads);

  Dim first_row() const { return filler_ / row_vectors_; }
  int row_stride() const { return row_stride_; }
  Gather::Term term(const Gather& gather, const Dim& step) const;
  // Starts this thread's copies.
  void fetch(const Gather& gather, std::span<const Gather::Row> rows, const Gather::Term& term,
             const Dim& slot) const;

  // Or one thread starts the whole step, and arrives at the mbarrier that counts its bytes. The
  // blocks of a pair each fetch half of the rows for both.
  void fetch_box(const kernel::Buffer& matrix, const Dim& first_column, const Dim& slot,
                 const kernel::Expr& arrived) const;

  // Gives this lane's operands for some of the chunks that the ring holds.
  kernel::Buffer read(const Dim& chunk, int count) const;

 private:
  Shape position_of(const Dim& chunk, const Dim& strip) const;

  const Worker& worker_;
  Dim filler_;       // This thread's number among them.
  int row_vectors_;  // Of one row in one step.
  int row_stride_;
  kernel::Buffer vectors_;  // [chunk, row and vector, term], or boxes as [slot, row, term].
};

}  // namespace lissom::schedule::tensor_core
