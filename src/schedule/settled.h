// Finds what a call reads of a decoder's caches that no kernel of the same run writes.
#pragma once

#include "graph/graph.h"

namespace lissom::schedule {

// For Task::settled. The shapes are in terms of the sizes of `kernel`, which the node calls.
std::unordered_map<kernel::Buffer, Shape> settled_parts(const graph::Module& module,
                                                        const graph::Node& call,
                                                        const kernel::Kernel& kernel);

}  // namespace lissom::schedule
