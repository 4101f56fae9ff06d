// The rows of the run-time factor in shared memory, for a few steps of the main loop.
#pragma once

#include "schedule/gpu/tensor_core/gather.h"

namespace lissom::schedule::tensor_core {

class Ring {
 public:
  // It is filled by that many neighbouring threads, each of which copies one vector of some rows.
  Ring(const Worker& worker, int threads);

  Dim first_row() const { return filler_ / row_vectors_; }
  int row_stride() const { return row_stride_; }
  Gather::Term term(const Gather& gather, const Dim& step) const;
  // Starts this thread's copies.
  void fetch(const Gather& gather, std::span<const Gather::Row> rows, const Gather::Term& term,
             const Dim& slot) const;

  // Gives this lane's operands for some of the chunks that the ring holds.
  kernel::Buffer read(const Dim& chunk, int count) const;

 private:
  const Worker& worker_;
  Dim filler_;       // This thread's number among them.
  int row_vectors_;  // Of one row in one step.
  int row_stride_;
  kernel::Buffer vectors_;  // [chunk, row and vector, term]
};

}  // namespace lissom::schedule::tensor_core
