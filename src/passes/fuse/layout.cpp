// Chooses the innermost axis of each stored value. Readers go through index maps, so a choice
// here can cost time but never change a result.
#include "graph/ops/contractions.h"
#include "passes/fuse/decisions.h"

namespace lissom::passes::fusion {
namespace {

// Passes an anchor's wish back through views to the value in memory. The first wish wins.
void ask_for_minor_axis(Value value, std::optional<int> axis, Decisions& decisions) {
  for (; axis && !decisions.in_memory(value); value = value.operand(0)) {
    axis = operand_axis(*value.node, *axis);
  }
  if (!axis || value.shape()[*axis] == 1) return;
  std::optional<int>& chosen = decisions[decisions.home(value)].minor_axis;
  if (!chosen) chosen = axis;
}

// The axis along which the node's kernel has its vectors anyway; nothing if that is the last.
std::optional<int> natural_minor_axis(const Node& node, const Decisions& decisions) {
  if (node.op.as<graph::Conv>() != nullptr || node.op.as<graph::Pool>() != nullptr) return 1;
  if (kind_of(node) == Kind::Anchor) return std::nullopt;
  const Node* anchor = decisions[node].anchor;
  for (const Value operand : node.operands) {
    if (anchor != nullptr && decisions[operand].anchor != anchor) continue;
    const std::optional<int> axis = decisions[operand].minor_axis;
    if (!axis) continue;
    if (kind_of(node) == Kind::View) return result_axis(node, *axis);
    if (operand.rank() == node.results[0].rank()) return axis;
  }
  return std::nullopt;
}

}  // namespace

void choose_layouts(const graph::Function& function, Decisions& decisions) {
  for (const auto& node : function.nodes) {
    if (kind_of(*node) != Kind::Anchor) continue;
    for (int i = 0; i < node->operands.size(); ++i) {
      ask_for_minor_axis(node->operands[i], wanted_minor_axis(*node, i), decisions);
    }
  }
  for (const auto& node : function.nodes) {
    Decision& decision = decisions[*node];
    if (decision.is_output || kind_of(*node) == Kind::Memory) {
      decision.minor_axis = std::nullopt;  // The caller's arrays are row-major.
    } else if (!decision.minor_axis && !node->results.empty()) {
      decision.minor_axis = natural_minor_axis(*node, decisions);
    }
  }
}

}  // namespace lissom::passes::fusion
