// The decisions that fuse nothing.
#include "graph/ops/views.h"
#include "passes/fuse/decisions.h"

namespace lissom::passes::fusion {

Decisions store_everything(const graph::Function& function) {
  Decisions decisions(function);
  for (const graph::Output& output : function.outputs) decisions[output.value].is_output = true;
  for (const auto& node : function.nodes) {
    for (const Value operand : node->operands) decisions[operand].is_output |= stands_alone(*node);
  }
  for (const auto& node : function.nodes) {
    const Kind kind = kind_of(*node);
    if (node->results.empty() || kind == Kind::Memory) continue;
    Decision& decision = decisions[*node];
    const bool is_inlined = node->op.as<graph::Broadcast>() != nullptr && !decision.is_output &&
                            decisions.in_memory(node->operands[0]);
    decision.is_stored = !is_inlined;
    decision.is_assembled = kind == Kind::Concat;
    if (kind == Kind::Anchor) decision.anchor = node.get();
    const DType dtype = node->results[0].dtype;
    decision.dtype = is_half(dtype) && !decision.is_output ? DType::F32 : dtype;
  }
  return decisions;
}

}  // namespace lissom::passes::fusion
