// A program's kernels on a GPU, and the two ways to start them.
#pragma once

#include <span>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/sized_program.h"

namespace lissom::runtime::cuda {

// In this file, the context must be current for all but destructors.
class Kernels {
 public:
  // With `overlap`, a kernel that waits for the one before it may start before that one ends.
  Kernels(Handle context, const Program& program, int most_shared_bytes, bool overlap);

  Handle context() const { return context_; }

  // Throws an Error if the launch is beyond CUDA's or the GPU's limits.
  void admit(const SizedLaunch& launch) const;
  void launch(std::span<SizedLaunch> launches, Handle stream) const;

 private:
  friend class Graph;
  struct Kernel {
    Owned module;
    Handle function = nullptr;
    int most_shared_bytes = 0;
  };

  Kernel load(const Code& code, int most_shared_bytes) const;
  bool overlaps(std::span<const SizedLaunch> launches, size_t position) const;
  // The result points into `parameters`, which point into the launch.
  KernelNode node_for(SizedLaunch& launch, std::vector<void*>& parameters) const;

  Handle context_;
  bool overlap_;
  std::vector<Kernel> kernels_;
};

// A chain of launches as a CUDA graph. It is built node by node: capturing a stream would fail if
// any other thread of the application synchronised the device meanwhile. Only a library's call is
// captured, and if that fails the launches go without a graph.
class Graph final : public Recording {
 public:
  Graph(const Kernels& kernels, std::span<SizedLaunch> launches);

  // Takes the same launches, and patches those whose addresses have moved. Replays that are
  // queued already keep theirs. Tells whether there was a graph to launch.
  bool replay(std::span<SizedLaunch> launches, Handle stream);

 private:
  void build(std::span<SizedLaunch> launches);
  void add_kernel(SizedLaunch& launch, Handle& node);

  const Kernels& kernels_;
  Owned graph_;  // Its nodes name those of the executable.
  std::vector<Handle> nodes_;
  Owned executable_;
  std::vector<void*> parameters_;
};

}  // namespace lissom::runtime::cuda
