// Describes how a model is divided between other libraries and our own kernels.
#pragma once

#include "driver/options.h"
#include "graph/graph.h"
#include "runtime/program.h"
#include "tools/regions.h"

namespace lissom::tools {

// It builds nothing, and needs no library and no device.
Partition partition(graph::Module module, const driver::Options& options);

std::vector<Region> regions_of(const runtime::Program& program);

}  // namespace lissom::tools
