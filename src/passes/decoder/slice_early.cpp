#include <algorithm>
#include <ranges>

#include "graph/builder.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "passes/decoder/passes.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

bool are_same(const Slice* a, const Slice* b) {
  return a != nullptr && b != nullptr && (a == b || Op(*a) == Op(*b));
}

// Whether a slice of the result is the node's result for the same slice of its operands.
bool works_by_rows(const Node& node, int64_t axis) {
  const Op& op = node.op;
  if (const auto* reduce = op.as<Reduce>()) return std::ranges::count(reduce->axes, axis) == 0;
  if (const auto* slice = op.as<Slice>()) return slice->axis != axis;
  if (op.as<MatMul>() != nullptr) {
    return node.operands[1].rank() == 2 && axis < node.results[0].rank() - 1;
  }
  if (op.as<Broadcast>() != nullptr) {
    const Dim& size = node.operands[0].shape()[axis];
    return size == 1 || size == node.results[0].shape[axis];
  }
  return op.as<Map>() != nullptr || op.as<Cast>() != nullptr;
}

// Of a node that works by rows: whether the operand has those rows.
bool has_rows(const Node& node, size_t operand, int64_t axis) {
  if (node.op.as<MatMul>() != nullptr) return operand == 0;
  return node.operands[operand].shape()[axis] == node.results[0].shape[axis];
}

// By position: the slice that is all that the node's users want of it, and that it can pass on.
std::vector<const Slice*> find_slices(const Function& function) {
  std::vector<const Slice*> wanted(function.nodes.size());
  std::vector<bool> is_wanted(function.nodes.size());
  const auto want = [&](Value value, const Slice* slice) {
    const int at = value.node->position;
    wanted[at] = !is_wanted[at] || are_same(wanted[at], slice) ? slice : nullptr;
    is_wanted[at] = true;
  };
  for (const Output& output : function.outputs) want(output.value, nullptr);
  for (const auto& node : function.nodes | std::views::reverse) {
    const Slice*& slice = wanted[node->position];
    if (slice != nullptr && !works_by_rows(*node, slice->axis)) slice = nullptr;
    const auto* own = node->op.as<Slice>();
    if (own != nullptr &&
        std::ranges::count(function.outputs, node->result(), &Output::value) > 0) {
      want(node->operands[0], own);
      continue;
    }
    for (size_t i = 0; i < node->operands.size(); ++i) {
      want(node->operands[i],
           slice != nullptr && has_rows(*node, i, slice->axis) ? slice : nullptr);
    }
  }
  return wanted;
}

}  // namespace

Function slice_early(const Function& function) {
  const std::vector<const Slice*> slices = find_slices(function);
  const auto copy = [&](Builder& build, const Node& node, std::vector<Value> operands) {
    const auto is_sliced = [&](size_t i) {
      return slices[node.operands[i].node->position] != nullptr;
    };
    const Slice* slice = slices[node.position];
    if (slice == nullptr) {
      const bool is_done = !operands.empty() && is_sliced(0);
      return is_done ? operands : results_of(build.add(node.op, std::move(operands)));
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (has_rows(node, i, slice->axis) && !is_sliced(i))
        operands[i] = build(*slice, {operands[i]});
    }
    if (node.op.as<Broadcast>() == nullptr) return results_of(build.add(node.op, operands));
    Shape shape = node.results[0].shape;
    shape[slice->axis] = slice->count;
    return results_of(build.add(Broadcast{shape}, operands));
  };
  return remove_dead_code(copy_nodes(function, copy));
}

}  // namespace lissom::passes
