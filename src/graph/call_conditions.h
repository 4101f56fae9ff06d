// What a kernel takes for granted of its caller. Its index arithmetic is simplified on the strength
// of its sizes' ranges, and its accesses are not checked.
#pragma once

#include "dim/analysis.h"
#include "graph/graph.h"
#include "graph/ops/sources.h"

namespace lissom::graph {

// For a KernelCall: that each of the kernel's sizes lies in its range, and that neither its
// parameters nor its launch divide by zero.
std::vector<Check> conditions_of_sizes(const kernel::Kernel& kernel, const Bindings& values);

struct CallCondition {
  const Node* culprit;  // The call, or a view.
  Check check;
};

// For a Call: that each size lies in its range, and that each view lies inside its alloc and is
// aligned as its parameter says. There are none for a kernel that the compiler has just made, whose
// calls it made to fit.
std::vector<CallCondition> conditions_of_call(const Node& call, const kernel::Kernel& kernel);

// That `divisor` is not zero.
Check divisor_check(const Dim& divisor);

}  // namespace lissom::graph
