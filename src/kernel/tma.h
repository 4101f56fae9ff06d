// Hopper's tensor memory accelerator, which copies boxes between parameters and shared buffers.
#pragma once

#include "kernel/intrinsics.h"
#include "kernel/kernel.h"

namespace lissom::kernel {

inline constexpr int kLongestBoxSide = 256;

std::span<const Intrinsic> tma_intrinsics();

// What the hardware must be told of a parameter before it can copy. Kernels declare none: each
// kind of copy implies one, which the kernel gets as a further argument.
struct TensorMap {
  Buffer parameter;
  std::vector<int> box;  // For each of its axes.
  int swizzle = 0;
  bool operator==(const TensorMap&) const = default;
};

// Of a tma_load or a tma_store.
TensorMap tensor_map(const ExprNode& call);
// Each once, in the order of the arguments.
std::vector<TensorMap> tensor_maps(const Kernel& kernel);

}  // namespace lissom::kernel
