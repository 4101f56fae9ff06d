// The kernel in the making, as each part of the template sees it.
#pragma once

#include "schedule/contraction.h"
#include "schedule/gpu/tensor_core/tile.h"

namespace lissom::schedule::tensor_core {

// Which part of the contraction a thread works on.
struct Worker {
  // Lays out the kernel's grid and threads.
  Worker(Loops& loops, const Contraction& contraction, const Plan& plan);

  // Of the whole contraction, and how many blocks share them out.
  Dim tiles() const;
  Dim blocks() const;
  // For a persistent block: turns to the one with this number.
  void move_to(const Dim& tile);

  // Shared, and ready for use after a barrier.
  kernel::Buffer make_mbarriers(std::string_view name, int count, int arrivals) const;
  // The same value, computed here. What is computed before the wait for the previous kernel is
  // nearly free, and the device's compiler would otherwise put it off until its first use.
  Dim pin(std::string_view name, const Dim& value) const;

  // The block's axes `batch` and `m` at a row, which takes no effect if it lies past the last.
  Bindings axes_of_row(const Dim& row) const;

  Loops& loops;
  const Contraction& contraction;
  const Plan& plan;

  Dim block;

  // Of the block's tile:
  Dim rank;  // In its cluster.
  Dim group;
  Dim first_row;
  Dim first_panel;
  Dim first_chunk;

  // Within the block:
  Dim thread;
  Dim lane;
  Dim lane_row;  // The row of each strip whose terms the lane reads from a ring.
  Dim warp;
  Dim warp_strip;  // The first of the warp's, as is the panel.
  Dim warp_panel;
  Dim warp_part;  // Among the warps that compute the same results.

 private:
  Shape tile_counts() const;
};

inline kernel::Expr as_int(const Dim& value) { return kernel::size(value, DType::I32); }

}  // namespace lissom::schedule::tensor_core
