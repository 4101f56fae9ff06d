#include "onnx/limits.h"

#include "base/error.h"

namespace lissom::onnx {
namespace {

class NodeCounter {
 public:
  explicit NodeCounter(const Model& model) : model_(model) {}

  int64_t count(const Graph& graph, int depth) {
    if (depth > kDeepestNesting) fail("graphs are nested more than {} deep", kDeepestNesting);
    if (const auto known = counts_.find(&graph); known != counts_.end()) return known->second;
    int64_t total = 0;
    for (const Node& node : graph.nodes) {
      const auto function = model_.functions.find(operator_name(node));
      total +=
          1 + (function != model_.functions.end() ? count(function->second.body, depth + 1) : 0);
      for (const auto& [name, attribute] : node.attributes) {
        if (const auto* subgraph = std::get_if<Subgraph>(&attribute))
          total += count(**subgraph, depth + 1);
      }
      if (total > kMostNodes) {
        fail("with its functions inlined, the model has more than {} nodes", kMostNodes);
      }
    }
    return counts_[&graph] = total;
  }

 private:
  const Model& model_;
  std::map<const Graph*, int64_t> counts_;
};

void add_length(const Dim& size, int64_t& length) {
  if (size.is_constant()) return;
  for (const Term& term : size.terms()) {
    length += 1 + std::ssize(term.factors);
    if (length > kLongestFormula) {
      fail(
          "the formula of a size has grown past {} terms and factors; set fix_shapes for the "
          "inputs that it follows from",
          kLongestFormula);
    }
    for (const Atom& factor : term.factors) {
      add_length(factor->left, length);
      add_length(factor->right, length);
    }
  }
}

}  // namespace

void refuse_large_expansion(const Model& model) { NodeCounter(model).count(model.graph, 0); }

void refuse_high_rank(int64_t rank) {
  if (rank > kMostAxes) fail("a tensor may have at most {} axes, not {}", kMostAxes, rank);
}

void refuse_long_formula(const Dim& size) {
  int64_t length = 0;
  add_length(size, length);
}

}  // namespace lissom::onnx
