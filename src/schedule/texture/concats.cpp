#include "schedule/texture/concats.h"

#include "graph/builder.h"
#include "graph/ops/assemble.h"
#include "graph/ops/views.h"

namespace lissom::schedule::texture {

graph::Function unshare_concats(const graph::Function& function) {
  const auto users = graph::find_users(function);
  const auto unshare = [&](graph::Builder& build, const graph::Node& node,
                           std::vector<graph::Value> operands) -> graph::Value {
    if (node.op.as<graph::Concat>() == nullptr) return {};
    for (size_t i = 0; i < operands.size(); ++i) {
      // Fusion stores this reshape, which changes nothing, in the operand's place.
      if (users[node.operands[i].node->position].size() > 1)
        operands[i] = build(graph::Reshape{operands[i].shape()}, {operands[i]});
    }
    return build(node.op, std::move(operands));
  };
  return graph::rebuild(function, unshare);
}

}  // namespace lissom::schedule::texture
