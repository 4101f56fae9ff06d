#include "graph/copy.h"

#include "graph/builder.h"

namespace lissom::graph {

Module copy_of(const Module& module) {
  const auto same = [](Builder& build, const Node& node, std::vector<Value> operands) {
    return results_of(build.add(node.op, std::move(operands)));
  };
  return {copy_nodes(module.main, same), module.kernels, module.metadata, module.functions};
}

}  // namespace lissom::graph
