#pragma once

#include "graph/graph.h"

namespace lissom::graph {

// Nodes have one owner, so a module is not copied by accident. The copy shares its constants.
Module copy_of(const Module& module);

}  // namespace lissom::graph
