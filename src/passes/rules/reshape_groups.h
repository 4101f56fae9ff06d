// Which axes a reshape merges and splits.
#pragma once

#include <vector>

#include "dim/dim.h"

namespace lissom::passes {

// Neighbouring axes before a reshape, and the axes that hold the same elements after it.
struct ReshapeGroup {
  std::vector<int> from;
  std::vector<int> to;
};

// The smallest groups that the sizes' forms show, in order. Axes of size 1 are in none.
std::vector<ReshapeGroup> reshape_groups(const Shape& from, const Shape& to);

}  // namespace lissom::passes
