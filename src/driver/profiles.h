// What the options min_shapes, opt_shapes and max_shapes say of a function's symbols.
#pragma once

#include <vector>

#include "dim/analysis.h"
#include "driver/options.h"
#include "graph/graph.h"
#include "offload/symbol_ranges.h"

namespace lissom::driver {

struct Expected {
  Bindings least;   // Only what the user has said,
  Bindings most;    // as is this.
  Bindings likely;  // Of all symbols. A guess keeps within the bounds.

  Bindings clamp(Bindings sizes) const;
};

// One for each profile. Throws an Error that names a size for which min <= opt <= max fails.
std::vector<Expected> expected_sizes(const graph::Function& function, const Options& options);

// The same, for a library that must have bounds. One that is left out is the likely size. A symbol
// that follows from data has none, unless the profile gives that data.
std::vector<offload::SymbolRanges> symbol_ranges(const graph::Function& function,
                                                 const Options& options);

}  // namespace lissom::driver
