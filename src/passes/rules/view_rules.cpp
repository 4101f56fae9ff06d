// Views merge and cancel.
#include <algorithm>

#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "passes/match.h"
#include "passes/rules/reshape_groups.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

Value merge_reshapes(Rewriter& make, const Reshape& reshape, const Value& value) {
  const Value operand = value.operand(0);
  if (operand.shape() == reshape.shape) return operand;
  return operand.made_by<Reshape>() != nullptr ? make(reshape, {operand.operand(0)}) : Value{};
}

Value merge_match_casts(Rewriter& make, const MatchCast& cast, const Value& value) {
  const Value operand = value.operand(0);
  if (operand.shape() == cast.shape) return operand;
  return operand.made_by<MatchCast>() != nullptr ? make(cast, {operand.operand(0)}) : Value{};
}

Value merge_transposes(Rewriter& make, const Transpose& outer, const Value& value) {
  const Value operand = value.operand(0);
  if (std::ranges::is_sorted(outer.perm)) return operand;
  const auto* inner = operand.made_by<Transpose>();
  if (inner == nullptr) return {};
  Transpose both;
  for (const int64_t axis : outer.perm) both.perm.push_back(inner->perm[axis]);
  return make(both, {operand.operand(0)});
}

Value merge_slices(Rewriter& make, const Slice& outer, const Value& value) {
  const Value operand = value.operand(0);
  const bool is_whole = outer.start == 0 && outer.count == operand.shape()[outer.axis];
  if (is_whole && outer.step == 1) return operand;
  const auto* inner = operand.made_by<Slice>();
  if (inner == nullptr || inner->axis != outer.axis || inner->step != 1) return {};
  Slice both = outer;
  both.start += inner->start;
  return make(both, {operand.operand(0)});
}

// Exporters swap the last two axes of a key as [b, h, s, d] -> [b*h, s, d] -> [b*h, d, s] ->
// [b, h, d, s]. A transpose of merged axes can move the axes that were merged instead.
Value transpose_unmerged(Rewriter& make, const Reshape& reshape, const Value& value) {
  const auto* transpose = value.operand(0).made_by<Transpose>();
  if (transpose == nullptr) return {};
  const Value merged = value.operand(0).operand(0);
  if (merged.made_by<Reshape>() == nullptr) return {};
  const Value source = merged.operand(0);
  if (source.rank() != value.rank()) return {};

  std::vector<std::vector<int>> parts(merged.rank());
  for (const auto& [from, to] : reshape_groups(source.shape(), merged.shape())) {
    if (to.size() != 1) return {};
    parts[to[0]] = from;
  }
  std::vector<int> long_axes;  // In their new order.
  for (const int64_t axis : transpose->perm) {
    long_axes.insert(long_axes.end(), parts[axis].begin(), parts[axis].end());
  }
  std::vector<int> unit_axes;
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (source.shape()[axis] == 1) unit_axes.push_back(axis);
  }
  Transpose direct;
  for (const Dim& size : reshape.shape) {
    std::vector<int>& axes = size == 1 ? unit_axes : long_axes;
    if (axes.empty() || source.shape()[axes.front()] != size) return {};
    direct.perm.push_back(axes.front());
    axes.erase(axes.begin());
  }
  return make(direct, {source});
}

// Whether the value merges its operand's leading axes and keeps the last.
bool flattens_rows(const Value& value) {
  if (value.made_by<Reshape>() == nullptr || value.rank() != 2) return false;
  const Shape& rows = value.operand(0).shape();
  return rows.size() > 2 && rows.back() == value.shape()[1] &&
         product(std::span(rows).first(rows.size() - 1)) == value.shape()[0];
}

// This and the next move a flattening reshape past a linear layer, to meet the one that undoes it.
Value multiply_unflattened(Rewriter& make, const MatMul& matmul, const Value& value) {
  if (!flattens_rows(value.operand(0))) return {};
  const Value rows = value.operand(0).operand(0);
  return make(Reshape{value.shape()}, {make(matmul, {rows, value.operand(1)})});
}

Value add_unflattened(Rewriter& make, const Map& map, const Value& value) {
  if (map.function != kernel::Function::Add || !flattens_rows(value.operand(0))) return {};
  const Value rows = value.operand(0).operand(0);
  const Value bias = before_broadcast(value.operand(1));
  if (rows.made_by<MatMul>() == nullptr || bias.shape()[0] != 1) return {};
  Shape one_row(rows.rank(), 1);
  one_row.back() = bias.shape()[1];
  const Value repeated = make(Broadcast{rows.shape()}, {make(Reshape{one_row}, {bias})});
  return make(Reshape{value.shape()}, {make(map, {rows, repeated})});
}

}  // namespace

std::vector<Rule> view_rules() {
  return {
      {"merge reshapes", on(merge_reshapes)},
      {"merge match_casts", on(merge_match_casts)},
      {"merge transposes", on(merge_transposes)},
      {"merge slices", on(merge_slices)},
      {"transpose without merging axes", on(transpose_unmerged)},
      {"multiply without flattening", on(multiply_unflattened)},
      {"add a bias without flattening", on(add_unflattened)},
  };
}

}  // namespace lissom::passes
