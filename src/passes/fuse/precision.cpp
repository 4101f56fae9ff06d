// Chooses the element type that each value is stored in. A lower precision changes nothing else:
// kernels compute in f32, so a value that is never stored is never rounded.
#include <algorithm>

#include "passes/fuse/decisions.h"

namespace lissom::passes::fusion {

void choose_storage_types(const graph::Function& function, DType precision, Decisions& decisions) {
  // Activations are what follows from a contraction. Masks, coordinates and the like do not, and
  // often need the range of f32.
  std::vector<bool> is_activation(function.nodes.size());
  std::vector<bool> is_factor(function.nodes.size());
  for (const auto& node : function.nodes) {
    const bool is_contraction = multiplies_matrices(*node);
    is_activation[node->position] =
        is_contraction || std::ranges::any_of(node->operands, [&](Value operand) {
          return is_activation[operand.node->position];
        });
    for (int i = 0; is_contraction && i < node->operands.size(); ++i) {
      if (!wanted_minor_axis(*node, i)) continue;
      Value source = node->operands[i];
      while (!decisions.in_memory(source)) source = source.operand(0);
      is_factor[decisions.home(source).node->position] = true;
    }
  }
  for (const auto& node : function.nodes) {
    if (node->results.empty()) continue;
    Decision& decision = decisions[*node];
    decision.dtype = node->results[0].dtype;
    const bool is_narrowed =
        is_factor[node->position] || (is_activation[node->position] && !decision.is_statistic);
    if (is_narrowed && decision.dtype == DType::F32 && !decision.is_output) {
      decision.dtype = precision;
    }
  }
}

}  // namespace lissom::passes::fusion
