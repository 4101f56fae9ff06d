// What a kernel has to do, however it does it. A profile holds its time against this.
#pragma once

#include "dim/dim.h"

namespace lissom {

// All zeros where it is not known, as for a kernel that was written as loops.
struct Work {
  Dim flops;            // Two for each product in a contraction; other arithmetic is not counted.
  Dim bytes;            // Read or written, each counted once.
  int factor_bits = 0;  // Of the widest factor in those products.
};

inline constexpr int kTf32Bits = 19;

}  // namespace lissom
