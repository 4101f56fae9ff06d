// The pass that hands regions to other libraries.
#pragma once

#include <vector>

#include "driver/options.h"
#include "graph/graph.h"
#include "offload/offload.h"

namespace lissom::driver {

void offload_regions(graph::Module& module, const Options& options);

// Runs the pipeline up to that pass, which builds nothing and so needs no library and no device.
std::vector<offload::LeftOut> find_regions(graph::Module& module, const Options& options);

}  // namespace lissom::driver
