// Loops over a range in vectors.
#pragma once

#include "schedule/evaluator.h"

namespace lissom::schedule::cpu {

// Calls `body` for whole vectors over [0, extent), and then for a partial one if any is left.
// `position` is in terms of lanes.index.
void for_each_vector(Loops& loops, const Dim& extent, int width,
                     const std::function<void(const Dim& position, const Lanes& lanes)>& body);

// The piece of [0, extent) with that number, where pieces have `length` elements.
struct Piece {
  Dim first;
  Dim count;
};
Piece piece_of(Loops& loops, const Dim& number, int64_t length, const Dim& extent);

// A length for such pieces that is near `wanted`, and leaves no short one at the likely size.
int64_t even_length(const Task& task, const Dim& extent, int64_t wanted);

}  // namespace lissom::schedule::cpu
