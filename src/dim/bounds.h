// How small and how large a size can get, as formulas.
#pragma once

#include "dim/dim.h"

namespace lissom {

struct Bounds {
  Dim least;
  Dim most;
};

// They hold while the symbol lies within its own, and do not mention it. They may not be reached.
Bounds bounds_of(const Dim& dim, const Dim& symbol, const Bounds& own);

}  // namespace lissom
