// What the templates that take one packed panel after another have in common.
#pragma once

#include "schedule/cpu/narrow/shares.h"

namespace lissom::schedule::cpu {

// For so many panels of `size` elements in each product of the batch.
Packing interleaved_packing(const Multiplier& by, int64_t panels, int64_t size);

// Weights come from main memory, so each step of a block fetches its part of the panel that starts
// at `next`. This is for `count` steps, after `done` of them.
void fetch_next_panel(Loops& loops, const Multiplier& by, const Shares& shares,
                      const kernel::Buffer& panels, const Dim& next, const Dim& done, int count);

// The epilogue of some rows of sums, as wide as the tile. `locate` is as in Results.
using ReadSums = std::function<kernel::Expr(const Dim& row, const Dim& column, int lanes)>;
void finish_sums(Loops& loops, const Contraction& c, const Tile& tile, const Dim& rows,
                 const Dim& first_column, const std::function<Bindings(const Dim& row)>& locate,
                 const ReadSums& read);

}  // namespace lissom::schedule::cpu
