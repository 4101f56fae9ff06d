#include "passes/merge_packed_siblings.h"

#include <algorithm>
#include <unordered_map>

#include "base/str.h"
#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "graph/ops/unpack.h"
#include "graph/origin.h"
#include "passes/match.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// The node that unpacks a matmul's weights, if they are whole strips of constants.
const Node* packed_weights(const Node& node) {
  if (node.op.as<MatMul>() == nullptr) return nullptr;
  Value weights = node.operands[1];
  if (weights.made_by<Cast>() != nullptr) weights = weights.operand(0);
  const auto* unpack = weights.made_by<Unpack>();
  const bool suits = unpack != nullptr && unpack->columns % Unpack::kStrip == 0 &&
                     std::ranges::all_of(weights.node->operands, constant_of);
  return suits ? weights.node : nullptr;
}

bool are_alike(const Node& a, const Node& b) {
  const Unpack& first = *a.op.as<Unpack>();
  const Unpack& second = *b.op.as<Unpack>();
  return first.bits == second.bits && first.block == second.block &&
         a.operands.size() == b.operands.size();
}

struct Siblings {
  std::vector<const Node*> matmuls;
  Value merged;
};

Tensor join_strips(const Siblings& siblings, size_t operand, int64_t strips) {
  const auto part_of = [&](const Node* matmul) {
    return *constant_of(packed_weights(*matmul)->operands[operand]);
  };
  const Tensor first = part_of(siblings.matmuls[0]);
  Tensor joined(first.dtype(), {strips, first.shape()[1], Unpack::kStrip});
  int64_t start = 0;
  for (const Node* matmul : siblings.matmuls) {
    const Tensor part = part_of(matmul);
    joined.view(part.shape(), joined.strides(), start).copy_from(part);
    start += part.count();
  }
  return joined;
}

int64_t width_of(const Node* matmul) { return matmul->results[0].shape.back().value(); }

Value build_merged(Builder& build, const Siblings& siblings, Value input) {
  const Node& first = *packed_weights(*siblings.matmuls[0]);
  Unpack unpack = *first.op.as<Unpack>();
  unpack.columns = 0;
  std::vector<std::string_view> origins;
  for (const Node* matmul : siblings.matmuls) {
    unpack.columns += width_of(matmul);
    if (!matmul->origin.empty()) origins.emplace_back(matmul->origin);
  }
  build.set_origin(join(origins, kWith));
  std::vector<Value> parts;
  parts.reserve(first.operands.size());
  for (size_t i = 0; i < first.operands.size(); ++i) {
    parts.push_back(build(Constant{join_strips(siblings, i, unpack.columns / Unpack::kStrip)}));
  }
  return build(MatMul{}, {input, cast(build, build(unpack, std::move(parts)), input.dtype())});
}

}  // namespace

Function merge_packed_siblings(Function function) {
  std::unordered_map<Value, Siblings> by_input;
  for (const auto& node : function.nodes) {
    const Node* weights = packed_weights(*node);
    if (weights == nullptr) continue;
    std::vector<const Node*>& matmuls = by_input[node->operands[0]].matmuls;
    if (matmuls.empty() || are_alike(*weights, *packed_weights(*matmuls[0]))) {
      matmuls.push_back(node.get());
    }
  }
  std::erase_if(by_input, [](const auto& entry) { return entry.second.matmuls.size() < 2; });
  if (by_input.empty()) return function;

  return rebuild(function, [&](Builder& build, const Node& node, const std::vector<Value>& in) {
    const auto found = in.empty() ? by_input.end() : by_input.find(node.operands[0]);
    if (found == by_input.end()) return Value();
    Siblings& siblings = found->second;
    if (std::ranges::count(siblings.matmuls, &node) == 0) return Value();
    if (!siblings.merged) siblings.merged = build_merged(build, siblings, in[0]);
    build.set_origin(node.origin);
    int64_t start = 0;
    for (size_t i = 0; siblings.matmuls[i] != &node; ++i) start += width_of(siblings.matmuls[i]);
    return slice(build, siblings.merged, in[0].rank() - 1, start, width_of(&node));
  });
}

}  // namespace lissom::passes
