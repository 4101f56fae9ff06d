// How a tensor-core contraction is cut up among blocks and warps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "dim/dim.h"
#include "schedule/gpu/hardware.h"

namespace lissom::schedule::tensor_core {

inline constexpr int kWarpgroup = 4;
inline constexpr int kStrip = 8;   // Rows (pixels or tokens) that one mma takes.
inline constexpr int kPanel = 32;  // Columns (filters) that are packed together.
// Operands move in vectors, and a chunk is the terms of the sum that are packed together.
inline constexpr int kVectorBytes = 16;
inline constexpr int kChunkVectors = 4;
inline constexpr int kChunkBytes = kChunkVectors * kVectorBytes;
inline constexpr int kLineBytes = 2 * kChunkBytes;  // Of the caches, and of a row of a box.
// A piece of the result is half of a strip by a panel: four neighbouring columns for each lane.
inline constexpr int kPieceLanes = 4;

// All that the choice of a tile depends on.
struct Problem {
  int64_t groups = 1;
  int64_t rows = 1;  // An estimate; the rest are exact.
  int64_t columns = 1;
  int64_t depth = 1;
  int64_t taps = 1;            // Positions of a convolution's window.
  int operations = 0;          // Of the epilogue, for each result.
  bool is_transposed = false;  // Whether neighbouring columns are stored apart.

  DType dtype = DType::F16;  // Of the run-time factor.
  int read_bytes = 0;        // That the epilogue loads for each result.

  bool has_moments = false;  // Whether it needs the sums of each row's elements and squares.

  // What TMA can copy: the run-time factor, results of this many bytes, and a residual.
  bool has_matrix = false;
  int result_bytes = 0;
  bool has_residual = false;

  int vector() const { return kVectorBytes / size_of(dtype); }  // Terms in one.
  int chunk() const { return kChunkVectors * vector(); }
  int64_t panels() const { return divide_up(columns, kPanel); }
  int64_t chunks() const { return divide_up(depth, chunk()); }
};

std::string to_string(const Problem& problem);

struct Tile {
  int strips = 1;  // Of one warp, as are the panels.
  int panels = 1;
  int row_warps = 1;
  int column_warps = 1;
  int depth_warps = 1;  // Warps that compute the same results from different chunks.
  int cluster = 1;      // Blocks that do.
  // With none, all the block's weights lie in shared memory and activations go straight to
  // registers. Otherwise both pass through a ring of this many stages in shared memory.
  int stages = 0;
  // Whether four warps multiply together, reading the weights straight from shared memory.
  bool warpgroups = false;
  // With any, a block stays on its multiprocessor for many tiles. One warpgroup fills the ring, and
  // this many teams of the warps above take turns at it, so that one multiplies while others store.
  int teams = 0;
  // With any, a persistent block's results leave through shared memory, where each warp has room
  // for this many slabs of its panels.
  int slabs = 0;
  bool pairs = false;  // Whether two persistent blocks with the same rows fetch them together.

  // These change how the launch overlaps its neighbours.
  bool releases_late = false;  // The next kernel starts after the main loop, not before it.
  bool flips_spread = false;   // It asks for the other share of shared memory than is usual.

  bool operator==(const Tile&) const = default;
};
std::string to_string(const Tile& tile);

// What follows from a problem and a tile. The kernel and the cost model both read it.
struct Plan {
  Plan(const Problem& problem, const Tile& tile);

  bool has_ring() const { return tile.stages > 0; }
  bool is_persistent() const { return tile.teams > 0; }
  // Whether the lanes that finish a row's results are others than those that have its moments.
  bool shares_moments() const { return problem.has_moments && (parts > 1 || !tile.warpgroups); }
  bool multiplies_moments() const { return !tile.warpgroups && is_half(problem.dtype); }
  // Whether each slot of a persistent block's ring always holds the same weights.
  bool keeps_weights() const;
  bool loads_boxes() const { return is_persistent() && problem.has_matrix; }
  int slab_panels() const;
  int slabs() const { return tile.panels / slab_panels(); }  // Of a warp's results.
  // Chunks that are multiplied at once.
  int span() const { return tile.warpgroups ? 2 : 1; }
  int registers() const;  // Roughly, of each thread.
  // Of each thread that fills a persistent block's ring, and of each in its teams.
  int producer_registers() const;
  int team_registers() const;
  int loop_registers() const;  // Of the latter, for sums and operands.
  // The extra row puts two chunks of a row, which are written together, in other banks.
  int ring_rows() const { return rows + (loads_boxes() ? 0 : 1); }

  Problem problem;
  Tile tile;
  int warps;  // That work on one tile.
  int threads;
  int rows;  // Of one block, as are the next three.
  int panels;
  int chunks;
  int pieces;
  int64_t column_tiles;
  int64_t blocks;   // Or the tiles that persistent blocks share out.
  int parts;        // Partial sums of each result.
  int warp_pieces;  // Pieces that a warp finishes and stores.
  int occupancy;    // Blocks that fit a multiprocessor's registers.
  int step_chunks;  // Chunks that the block takes in one step of its main loop.
  int steps;
  int ahead;          // Steps whose loads are in flight at once.
  int slots;          // Steps that shared memory holds.
  int weight_chunks;  // Chunks of each panel that it holds.
  int64_t shared_bytes;
};

// Whether the template can build the plan, and the target can run it.
bool is_feasible(const Plan& plan, const kernel::Target& target);
// The feasible tiles that are worth pricing. There is always one.
std::vector<Tile> candidate_tiles(const Problem& problem, const kernel::Target& target);

}  // namespace lissom::schedule::tensor_core
