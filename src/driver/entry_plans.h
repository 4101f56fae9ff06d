// Which sizes a decoder's entries have plans for.
#pragma once

#include "dim/entry_sizes.h"
#include "driver/plans.h"

namespace lissom::driver {

// The condition on which a run takes the entry "step" rather than "prompt".
Dim takes_step(const EntrySizes& sizes, const kernel::Target& target);

// For the fused module of the entry that the options name. The last plan takes any call.
std::vector<Plan> entry_plans(const graph::Module& module, const kernel::Target& target,
                              const Options& options);

}  // namespace lissom::driver
