// How an attention kernel shares out its work.
#pragma once

#include <vector>

#include "base/dtype.h"
#include "dim/dim.h"
#include "schedule/gpu/hardware.h"

namespace lissom::schedule::flash {

inline constexpr int kStrip = 16;       // Queries, keys and columns come in multiples of this.
inline constexpr int kChunkBytes = 16;  // One copy, and the padding of a row in shared memory.

struct Problem {
  DType dtype = DType::F32;  // Of the factors in shared memory.
  int64_t batch = 0;         // These three are the likely sizes.
  int64_t queries = 0;
  int64_t keys = 0;
  int depth = 0;  // These two are rounded up to whole strips.
  int width = 0;
  bool on_tensor_cores = false;
  bool has_hook = false;  // Whether a logit needs more than its score, such as a mask.
};

// A block takes some queries of one batch through all keys, a step at a time. Its warps split the
// queries, and each step's keys; those that share queries merge their softmaxes at the end.
struct Plan : Problem {
  int strips = 1;  // Of queries, in a warp.
  int query_warps = 1;
  int key_warps = 1;
  int warp_keys = kStrip;  // In a step.
  int stages = 1;          // Steps whose keys and values are in shared memory at once.

  // Whether four warps multiply together, reading keys and values straight from shared memory.
  bool warpgroups = false;

  int threads() const { return query_warps * key_warps * kWarpSize; }
  int block_queries() const { return query_warps * strips * kStrip; }
  int step_keys() const { return key_warps * warp_keys; }
  int64_t blocks() const { return batch * divide_up(queries, block_queries()); }
  int64_t steps() const { return divide_up(keys, step_keys()); }
  // Elements from row to row in shared memory. The padding spreads rows over the banks.
  int pitch(int columns) const { return columns + kChunkBytes / size_of(dtype); }
  // Whether sums go through shared memory, as they must where warps split the keys.
  bool merges() const { return key_warps > 1; }
  int partial_pitch() const { return width + 8; }
  int shared_bytes() const;
  // Blocks that fit a multiprocessor.
  int occupancy(const kernel::Target& target) const;
};

// The cheapest few, in order. There are none if the heads are too large.
std::vector<Plan> likely_plans(const Problem& problem, const kernel::Target& target);

}  // namespace lissom::schedule::flash
