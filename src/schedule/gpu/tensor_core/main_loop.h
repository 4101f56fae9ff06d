// The two ways of streaming operands through the tensor cores.
#pragma once

#include <memory>

#include "schedule/gpu/tensor_core/gather.h"
#include "schedule/gpu/tensor_core/weights.h"

namespace lissom::schedule::tensor_core {

// A warp's sums, in registers.
class Sums {
 public:
  explicit Sums(const Worker& worker);

  // Adds one chunk. operands[slot, strip] is this lane's vector of each strip.
  void add_products(const Weights& weights, const Dim& chunk, const kernel::Buffer& operands,
                    const Dim& slot) const;
  // The columns 4 * (lane / 4) and the next three, of the strip's row 2 * (lane % 4) + parity.
  kernel::Expr piece(int panel, int strip, int parity) const;

 private:
  const Worker& worker_;
  kernel::Buffer sums_;
};

// Its parts are written in this order, with other things in between.
class MainLoop {
 public:
  // Making one starts its first copies of weights.
  static std::unique_ptr<MainLoop> make(const Worker& worker, Weights& weights);
  virtual ~MainLoop() = default;

  // After a barrier, and before the wait for the previous kernel: computes the first addresses.
  virtual void locate(const Gather& gather) = 0;
  // Starts the first loads of activations.
  virtual void start(const Gather& gather) = 0;
  virtual void run(const Gather& gather, const Sums& sums) = 0;
};

}  // namespace lissom::schedule::tensor_core
