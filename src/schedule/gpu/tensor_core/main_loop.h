// The two ways of streaming operands through the tensor cores.
#pragma once

#include <memory>

#include "schedule/gpu/tensor_core/gather.h"
#include "schedule/gpu/tensor_core/sums.h"

namespace lissom::schedule::tensor_core {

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
