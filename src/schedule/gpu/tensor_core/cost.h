// Picks a tile without timing anything.
#pragma once

#include "schedule/gpu/tensor_core/tile.h"

namespace lissom::schedule::tensor_core {

// The cheapest first, and then a varied few that are worth timing.
std::vector<Tile> likely_tiles(const Problem& problem, const kernel::Target& target);

// The shared memory to launch with, used or not, so that blocks spread over the multiprocessors.
int spreading_shared_bytes(const Plan& plan, const kernel::Target& target);

}  // namespace lissom::schedule::tensor_core
