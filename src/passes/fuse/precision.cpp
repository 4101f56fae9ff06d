// Chooses the element type that each value is stored in. A lower precision changes nothing else:
// kernels compute in f32, so a value that is never stored is never rounded.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "graph/builder.h"
#include "graph/ops/contractions.h"
#include "graph/ops/reductions.h"
#include "graph/origin.h"
#include "passes/fuse/decisions.h"
#include "passes/fuse/offloads.h"

namespace lissom::passes::fusion {
namespace {

// By position: what a softmax reads, which may hold a mask such as -1e9. In f16 that is infinite,
// and a row that is all masked would give NaN.
std::vector<bool> find_logits(const graph::Function& function, const Decisions& decisions) {
  std::vector<bool> is_logit(function.nodes.size());
  for (const auto& node : function.nodes | std::views::reverse) {
    const auto* reduce = node->op.as<graph::Reduce>();
    const bool is_maximum = reduce != nullptr && reduce->reducer == kernel::Reducer::Max;
    const bool passes_on = is_logit[node->position] && !decisions[*node].is_stored &&
                           (kind_of(*node) == Kind::Elementwise || kind_of(*node) == Kind::View);
    for (int i = 0; i < node->operands.size(); ++i) {
      const Node& operand = *node->operands[i].node;
      const bool is_bias = node->op.as<graph::Attention>() != nullptr && i == 3;
      if ((is_maximum || passes_on || is_bias) && kind_of(operand) != Kind::Concat) {
        is_logit[operand.position] = true;
      }
    }
  }
  return is_logit;
}

// By position: what follows from a contraction. Masks, coordinates and the like do not, and often
// need the range of f32.
std::vector<bool> find_activations(const graph::Function& function) {
  std::vector<bool> is_activation(function.nodes.size());
  const auto follows = [&](Value operand) -> bool { return is_activation[operand.node->position]; };
  for (const auto& node : function.nodes) {
    is_activation[node->position] = multiplies_matrices(*node) || has_narrow_border(*node) ||
                                    std::ranges::any_of(node->operands, follows);
  }
  return is_activation;
}

// A value that keeps its type cannot lie in a narrowed concat if anything else reads it.
void take_out_of_narrowed_concats(const graph::Function& function, Decisions& decisions) {
  const auto users = graph::find_users(function);
  for (const auto& node : function.nodes | std::views::reverse) {
    Decision& decision = decisions[*node];
    if (decision.concat == nullptr || users[node->position].size() == 1) continue;
    const DType shared = decisions[decisions.home(node->result())].dtype;
    if (size_of(shared) < size_of(decision.dtype)) decision.concat = nullptr;
  }
}

// By position: the pinned values, and those that their kernels go on to compute.
std::vector<bool> follow_pins(const graph::Function& function, const Decisions& decisions) {
  std::vector<bool> follows(function.nodes.size());
  for (const auto& node : function.nodes) {
    follows[node->position] =
        decisions[*node].is_pinned || std::ranges::any_of(node->operands, [&](Value operand) {
          return follows[operand.node->position] && !decisions.in_memory(operand);
        });
  }
  return follows;
}

}  // namespace

void pin(const graph::Function& function, const std::vector<std::string>& names,
         Decisions& decisions) {
  if (names.empty()) return;
  const std::unordered_set<std::string_view> pinned(names.begin(), names.end());
  for (const auto& node : function.nodes) {
    for (const std::string_view name : graph::node_names(node->origin)) {
      decisions[*node].is_pinned |= pinned.contains(name) && kind_of(*node) != Kind::Memory;
    }
  }
}

void choose_storage_types(const graph::Function& function, DType precision, Decisions& decisions) {
  const std::vector<bool> is_activation = find_activations(function);
  std::vector<bool> is_factor(function.nodes.size());
  std::vector<bool> is_pinned = follow_pins(function, decisions);
  for (const auto& node : function.nodes) {
    if (!multiplies_matrices(*node)) continue;
    for (int i = 0; i < node->operands.size(); ++i) {
      if (!wanted_minor_axis(*node, i)) continue;
      Value source = node->operands[i];
      while (!decisions.in_memory(source)) source = source.operand(0);
      const bool is_wide = decisions[*node].is_pinned;
      for (const Value stored : {source, decisions.home(source)}) {
        (is_wide ? is_pinned : is_factor)[stored.node->position] = true;
      }
    }
  }
  const std::vector<bool> is_logit = find_logits(function, decisions);
  const std::vector<std::optional<DType>> borders = find_narrow_borders(function);
  for (const auto& node : function.nodes) {
    if (node->results.empty()) continue;
    Decision& decision = decisions[*node];
    decision.dtype = node->results[0].dtype;
    if (is_pinned[node->position]) {
      if (is_half(decision.dtype) && !decision.is_output) decision.dtype = DType::F32;
      continue;
    }
    decision.dtype = borders[node->position].value_or(decision.dtype);
    const bool needs_range = decision.is_statistic || is_logit[node->position];
    const bool is_narrowed =
        is_factor[node->position] || (is_activation[node->position] && !needs_range);
    if (is_narrowed && decision.dtype == DType::F32 && !decision.is_output) {
      decision.dtype = precision;
    }
  }
  take_out_of_narrowed_concats(function, decisions);
}

}  // namespace lissom::passes::fusion
