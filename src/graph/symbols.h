// The symbols of operations.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Those that it gives values to, whether after it or in its regions.
Shape symbols_declared_by(const Op& op);

}  // namespace lissom::graph
