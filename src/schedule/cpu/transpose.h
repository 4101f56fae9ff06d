// Swaps the lanes of vectors with their order.
#pragma once

#include "kernel/builder.h"

namespace lissom::schedule::cpu {

// Lane j of vector i becomes lane i of vector j. There are as many vectors as each has lanes, and
// that is a power of two.
std::vector<kernel::Expr> transposed(kernel::Builder& build, std::vector<kernel::Expr> vectors);

}  // namespace lissom::schedule::cpu
