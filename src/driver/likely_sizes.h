// The sizes that tiles and the memory plan are chosen for.
#pragma once

#include "dim/analysis.h"
#include "driver/options.h"
#include "graph/graph.h"

namespace lissom::driver {

// A value for each input symbol: from the hints, else a guess of one image or one sentence.
// Throws an Error for a hint that does not fit the inputs.
Bindings likely_sizes(const graph::Function& function, const Shapes& hints);
// Only what the hints say. An Error names the `option` that they came from.
Bindings hinted_sizes(const graph::Function& function, const Shapes& hints,
                      std::string_view option);

// Whether a hint lists the elements of a small integer input, as trtexec's do for a shape tensor.
bool gives_values(graph::Value input, const std::vector<int64_t>& hint);

// Those that every call binds.
Shape input_symbols(const graph::Function& function);
// Of the inputs that have such symbols.
Shapes input_shapes(const graph::Function& function, const Bindings& sizes);

}  // namespace lissom::driver
