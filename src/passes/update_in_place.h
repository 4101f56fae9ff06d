// Lets a kernel write its result over an operand that dies there.
#pragma once

#include "graph/graph.h"

namespace lissom::passes {

// For a fused module. It changes the blocks that read the operand only at the element that they
// write and have no reduction, whose templates touch each element once. Dependent launch does no
// harm: a kernel waits for all before it until it touches anything but constants.
void update_in_place(graph::Module& module);

}  // namespace lissom::passes
