#include "graph/placement.h"

namespace lissom::graph {

Placement placement_of_call(const Node& call, const kernel::Kernel& kernel) {
  Placement first;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Placement& device = call.operands[i].type().device;
    if (kernel.parameters[i]->scope == kernel::Scope::Output) return device;
    if (!first) first = device;
  }
  return first;
}

}  // namespace lissom::graph
