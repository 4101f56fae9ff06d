// How a product of narrow factors is cut into tasks.
#pragma once

#include "schedule/cpu/narrow/multiplier.h"

namespace lissom::schedule::cpu {

// A task copies a block of rows, and multiplies it by a group of panels.
struct Shares {
  int64_t tiles_in_block = 1;
  int64_t panels_in_group = 1;
};

// The number of threads is not known yet, so the shares must suit both a few and many.
Shares choose_shares(const kernel::Target& target, const Multiplier& by, const Problem& problem,
                     int64_t batch);

}  // namespace lissom::schedule::cpu
