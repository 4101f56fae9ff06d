// How the double does the work of an enqueue: at once on a null stream, whose arrays are the
// host's, and otherwise on the GPU's stream, by copies around a host function. That is as
// asynchronous as TensorRT's kernels are, and can be captured into a graph as they can.
#pragma once

#include "oracle.h"
#include "runtime/cuda/driver.h"

namespace trt_double {

struct Operand {
  Numbers shape;
  char* address = nullptr;
  int64_t bytes = 0;
  bool is_on_host = false;
};

struct Operands {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Operand scratch;
};

// For one set of shapes.
class Work {
 public:
  explicit Work(const Oracle& oracle) : oracle_(oracle) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work();

  void enqueue(const Operands& operands, void* stream);

 private:
  void stage(const Operands& operands);
  void compute(const Operands& operands) const;

  const Oracle& oracle_;
  void* gpu_ = nullptr;
  Operands staged_;
  std::vector<lissom::runtime::cuda::Owned> pinned_;
  lissom::runtime::cuda::Owned done_;
};

// The flag is set a while later, when a stream that is not null gets there.
std::shared_ptr<std::atomic<bool>> start_slow_copy(void* stream);

}  // namespace trt_double
