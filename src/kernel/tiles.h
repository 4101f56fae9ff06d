// Tile operations: intrinsics that all the threads that reach them run together. They name no
// instruction, and scheduling expands them. A tile is an address and a shape, which is given as
// immediates and covers the buffer's last axes.
#pragma once

#include "kernel/intrinsics.h"

namespace lissom::kernel {

// "copy", "gemm" and "reduce".
std::span<const Intrinsic> tile_intrinsics();
bool is_tile_operation(std::string_view intrinsic);

Expr reduce_tile(Reducer reducer, std::vector<Expr> operands, std::vector<int> shape);

}  // namespace lissom::kernel
