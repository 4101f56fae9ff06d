// Adds up the partial sums of the warps and blocks that share out the terms.
#pragma once

#include "schedule/gpu/tensor_core/sums.h"

namespace lissom::schedule::tensor_core {

// Four neighbouring columns of one row of the result, either of which may lie past the last.
struct Place {
  Dim row;
  Dim column;
  Dim exists;  // Fails for all lanes of a warp that has run out of pieces.
  int number;  // Among the thread's.
};

// The block's pieces are dealt out to the blocks of its cluster, and there to the warps. Each part
// has a slot of its own with the piece's owner, who adds them in order: results repeat exactly.
class Totals {
 public:
  explicit Totals(const Worker& worker);
  // After a barrier: waits until the other blocks of the cluster are ready to receive.
  void meet() const;

  // Where the pieces lie that this thread finishes.
  std::vector<Place> places() const;
  // Hands the sums to their owners, and waits for those that this block owns.
  void exchange(const Sums& sums);
  // The total for one of places(), where it exists.
  kernel::Expr total(const Sums& sums, const Place& place) const;
  // The moments of its row.
  kernel::Expr moments(const Place& place) const;

 private:
  Dim computed_piece(int index) const;
  Dim owned_slot(int index) const;
  kernel::Expr own_sum(const Sums& sums, int index) const;

  void send(const kernel::Buffer& to, const Shape& at, const kernel::Expr& value,
            const Dim& rank) const;
  void share_moments(const Moments& moments, const Dim& part) const;

  const Worker& worker_;
  kernel::Buffer moments_;  // [part, row, 4], where every block of the cluster has them all.
  std::vector<kernel::Expr> own_moments_;  // Or else by strip.
  kernel::Buffer partial_;                 // [part, slot, lane, 4]
  kernel::Expr received_;                  // The mbarrier that counts what the cluster sends.
};

}  // namespace lissom::schedule::tensor_core
