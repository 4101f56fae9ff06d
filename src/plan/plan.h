// From a scheduled module to the program that the runtime steps through.
#pragma once

#include <span>

#include "dim/analysis.h"
#include "graph/graph.h"
#include "kernel/target.h"
#include "runtime/program.h"

namespace lissom::plan {

// Machine code by kernel name, as the emitters make it.
using Code = std::map<std::string, std::string, std::less<>>;

// Unless the host has a part in the module, each of its outputs is an Alloc of its own. Buffers are
// ordered in the arena to suit the `likely` value of each symbol; the plan is right for all values.
runtime::Program make_program(const graph::Module& module, const kernel::Target& target, Code code,
                              const Bindings& likely);

// A model as scheduled for one set of likely sizes, and the calls that it is for.
struct Variant {
  graph::Module module;
  Bindings likely;
  std::string shapes;
  Dim guard = 1;
};

// With a plan for each variant. A kernel's name must mean the same in all of them.
runtime::Program make_program(std::span<const Variant> variants, const kernel::Target& target,
                              Code code);

}  // namespace lissom::plan
