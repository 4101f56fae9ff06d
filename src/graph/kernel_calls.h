// The rules of calls of hand-written kernels that cannot be seen from one node.
#pragma once

#include "graph/graph.h"

namespace lissom::graph {

// Throws a NodeError if a constant parameter gets something else, or if what a call updates in
// place is read afterwards. It does not look into regions.
void verify_kernel_calls(const Function& function);

// A pass may merge the target of an in-place call with a value that is read later. This takes back
// the claims of such calls, which then update a copy.
void withdraw_stale_claims(Function& function);

}  // namespace lissom::graph
