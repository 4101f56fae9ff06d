// Takes a persistent block's results out through shared memory, and brings their residual in.
//
// A warp's own loads and stores would touch 32 bytes of each row at a time, and hold up the other
// warps' reads of the ring while they wait for the cache. Here TMA moves whole lines, a slab of the
// warp's rows at a time, and a result takes the place of its residual.
#pragma once

#include "schedule/gpu/tensor_core/matrix.h"
#include "schedule/gpu/tensor_core/totals.h"

namespace lissom::schedule::tensor_core {

class Staging {
 public:
  // A barrier must follow.
  Staging(const Worker& worker, const Matrices& matrices);

  const Matrices& matrices() const { return matrices_; }

  // These two do nothing if there is no residual. `round` counts the warp's tiles.
  void request_residual() const;
  void await_residual(const Dim& round) const;

  // They enclose the accesses to each of the warp's panels, in order.
  void open(int panel) const;
  void close(int panel) const;
  kernel::Expr residual_at(const Place& place) const;
  void put(const Place& place, const kernel::Expr& results) const;

  // Before the warp ends.
  void drain() const;

 private:
  Shape position_of(const Place& place) const;
  kernel::Expr slab_address(int slab) const;
  kernel::Expr corner(const kernel::Buffer& view, const Matrix& matrix, int slab) const;
  std::vector<int> box() const;
  void in_first_lane(const std::function<void()>& action) const;

  const Worker& worker_;
  const Matrices& matrices_;
  kernel::Buffer result_;
  kernel::Buffer residual_;
  kernel::Buffer slabs_;  // [warp and slab, row, column]
  kernel::Buffer arrived_;
};

}  // namespace lissom::schedule::tensor_core
