// Looks inside a model for the reason why its outputs are off.
#pragma once

#include "tools/check/check.h"

namespace lissom::tools {

// Adds to a report whose outputs are judged: the nodes that leave the range of f16 and, if it has
// not passed, the cause. `coarsest` is the least exact float type in the run.
void diagnose(const graph::Module& module, const Subject& subject, const NamedValues& inputs,
              DType coarsest, CheckReport& report);

}  // namespace lissom::tools
