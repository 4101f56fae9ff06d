#include <optional>

#include "graph/builder.h"
#include "graph/ops/offload.h"
#include "graph/ops/regions.h"
#include "graph/ops/sources.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// `known` has an operation for each input that is to be one no longer.
Function with_known_inputs(const Function& region, const std::vector<std::optional<Op>>& known) {
  std::vector<Value> made(known.size());
  return copy_nodes(region, [&](Builder& build, const Node& node, std::vector<Value> operands) {
    if (node.op.as<Input>() == nullptr) return results_of(build.add(node.op, std::move(operands)));
    // Inputs must come first, so those that stay are all made when the first is met.
    for (size_t i = 0; node.position == 0 && i < known.size(); ++i) {
      if (!known[i]) made[i] = build(region.nodes[i]->op);
    }
    const std::optional<Op>& op = known[node.position];
    return std::vector{op ? build(*op) : made[node.position]};
  });
}

}  // namespace

Function sink_constants(const Function& function) {
  return copy_nodes(function, [](Builder& build, const Node& node, std::vector<Value> operands) {
    // A library has been told of its region's inputs.
    if (regions_of(node.op) == nullptr || node.op.as<Offload>() != nullptr) {
      return results_of(build.add(node.op, std::move(operands)));
    }
    const int64_t carried = node.op.as<Loop>() != nullptr ? node.op.as<Loop>()->carried : 0;
    std::vector<Value> kept;
    int64_t next = 0;
    const Op op = with_regions(node.op, [&](const Function& region) {
      std::vector<std::optional<Op>> known;
      for (const Value input : region.inputs) {
        const Value operand = operands[next];
        const bool is_fixed = next++ >= carried && covers(operand.type(), input.type());
        known.push_back(is_fixed ? as_known(operand) : std::nullopt);
        if (!known.back()) kept.push_back(operand);
      }
      return sink_constants(with_known_inputs(region, known));
    });
    return results_of(build.add(op, std::move(kept)));
  });
}

}  // namespace lissom::passes
