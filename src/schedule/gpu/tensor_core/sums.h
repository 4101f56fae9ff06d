// A warp's sums, in registers, and the tensor-core instructions that add to them.
#pragma once

#include "schedule/gpu/tensor_core/moments.h"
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

  // Adds some chunks. operands[slot + i, strip] is this lane's vector of the ith. Warpgroups only
  // start to, and the operands must stay as they are until a wait.
  void add_products(const Weights& weights, const Dim& chunk, int count,
                    const kernel::Buffer& operands, int slot) const;
  // Waits for all but the latest `pending` calls of add_products().
  void wait(int pending = 0) const;
  // This lane's part of one of the two pieces of a strip and a panel.
  kernel::Expr piece(int panel, int strip, int parity) const;

  std::optional<Moments> moments;

 private:
  void add_in_warp(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                   int slot) const;
  void add_in_warpgroup(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                        int slot) const;

  kernel::Expr factor(const kernel::Buffer& operands, int slot, const Dim& strip, const Dim& word,
                      int words) const;

  const Worker& worker_;
  kernel::Buffer sums_;
};

}  // namespace lissom::schedule::tensor_core
