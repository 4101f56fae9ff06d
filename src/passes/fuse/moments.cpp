// Finds the statistics that a matmul can carry.
#include <algorithm>
#include <unordered_map>

#include "dim/analysis.h"
#include "graph/ops/contractions.h"
#include "passes/fuse/decisions.h"
#include "passes/match.h"

namespace lissom::passes::fusion {
namespace {

// What a tensor core takes at once.
constexpr int kHalvesInAVector = 8;

bool can_carry(const Node& node) {
  return node.op.as<graph::MatMul>() != nullptr && is_weight(node.operands[1]) &&
         node.operands[1].rank() == 2 && is_multiple(node.operands[1].shape()[0], kHalvesInAVector);
}

// The value of whose rows the node adds up the elements or the squares.
Value summed_rows(const Node& node) {
  if (!reduces_rows(node.result(), kernel::Reducer::Sum)) return {};
  const Value term = node.operands[0];
  if (term.dtype() != DType::F32) return {};
  const bool is_square = is_map(term, kernel::Function::Mul) && term.operand(0) == term.operand(1);
  return is_square ? term.operand(0) : term;
}

}  // namespace

void find_carriers(const graph::Function& function, Decisions& decisions) {
  std::unordered_map<Value, const Node*> readers;
  for (const auto& node : function.nodes) {
    if (can_carry(*node) && decisions[node->operands[0]].is_stored) {
      readers.try_emplace(node->operands[0], node.get());
    }
  }
  for (const auto& node : function.nodes) {
    Decision& decision = decisions[*node];
    if (decision.is_stored || decision.anchor != nullptr) continue;
    if (const auto found = readers.find(summed_rows(*node)); found != readers.end()) {
      decision.carrier = found->second;
    }
    if (kind_of(*node) != Kind::Elementwise) continue;
    std::vector<const Node*> carriers;
    for (const Value operand : node->operands) {
      if (!scalar_of(operand)) carriers.push_back(decisions[operand].carrier);
    }
    if (!carriers.empty() && std::ranges::count(carriers, carriers[0]) == std::ssize(carriers)) {
      decision.carrier = carriers[0];
    }
  }
}

}  // namespace lissom::passes::fusion
