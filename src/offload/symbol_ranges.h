// From the bounds of symbols to those of any size.
#pragma once

#include <span>

#include "dim/analysis.h"
#include "offload/profile.h"

namespace lissom::offload {

// Three values for each symbol that one profile bounds.
struct SymbolRanges {
  Bindings min;
  Bindings opt;
  Bindings max;
};

// The sizes need not grow with their symbols, each of which the profile must bound.
InputRange range_of(std::string name, const Shape& sizes, const SymbolRanges& symbols);

}  // namespace lissom::offload
