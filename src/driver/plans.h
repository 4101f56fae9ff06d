// Which sizes a program has plans for, and which calls each plan takes.
#pragma once

#include <string>
#include <vector>

#include "dim/analysis.h"
#include "driver/options.h"
#include "graph/graph.h"
#include "kernel/target.h"

namespace lissom::driver {

struct Plan {
  Bindings likely;
  std::string shapes;      // Of the inputs at those sizes, as a user would spell them.
  bool is_primary = true;  // The user named it, or else it is our best guess.
  Dim guard = 1;           // A call takes the first plan whose guard holds.
};

// For a fused module. The last plan takes any call.
std::vector<Plan> choose_plans(const graph::Module& module, const kernel::Target& target,
                               const Options& options);

}  // namespace lissom::driver
