// From a scheduled module to the program that the runtime steps through.
#pragma once

#include "graph/graph.h"
#include "kernel/target.h"
#include "runtime/program.h"

namespace lissom::plan {

// Machine code by kernel name, as the emitters make it.
using Code = std::map<std::string, std::string, std::less<>>;

// Unless the host has a part in the module, each of its outputs is an Alloc of its own. Buffers are
// ordered in the arena to suit the `likely` value of each symbol; the plan is right for all values.
runtime::Program make_program(const graph::Module& module, const kernel::Target& target, Code code,
                              const std::unordered_map<Dim, Dim>& likely);

}  // namespace lissom::plan
