// A warp's sums, in registers, and the tensor-core instructions that add to them.
#pragma once

#include "schedule/gpu/tensor_core/weights.h"

namespace lissom::schedule::tensor_core {

// Where a lane's part of a piece starts, within its strip and its panel.
struct Corner {
  Dim row;
  Dim column;
};
Corner corner_of_piece(const Worker& worker, const Dim& parity);

class Sums {
 public:
  explicit Sums(const Worker& worker);

  // Adds the plan's span() of chunks. operands[slot + i, strip] is this lane's vector of the ith.
  void add_products(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                    int slot) const;
  // This lane's part of one of the two pieces of a strip and a panel.
  kernel::Expr piece(int panel, int strip, int parity) const;

 private:
  void add_in_warp(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                   int slot) const;
  void add_in_warpgroup(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                        int slot) const;

  const Worker& worker_;
  kernel::Buffer sums_;
};

}  // namespace lissom::schedule::tensor_core
