// Broadcasts move towards the outputs, so that work is done before elements are repeated.
#include <algorithm>

#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "passes/match.h"
#include "passes/rules/reshape_groups.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// What the only operand repeats, if it is a broadcast.
Value repeated_operand(const Value& value) {
  const Value operand = value.operand(0);
  return operand.made_by<Broadcast>() != nullptr ? operand.operand(0) : Value{};
}

Value merge_broadcasts(Rewriter& make, const Broadcast& broadcast, const Value& value) {
  if (value.operand(0).shape() == broadcast.shape) return value.operand(0);
  const Value source = repeated_operand(value);
  return source ? make(broadcast, {source}) : Value{};
}

Value transpose_first(Rewriter& make, const Transpose& transpose, const Value& value) {
  const Value source = repeated_operand(value);
  return source ? make(Broadcast{value.shape()}, {make(transpose, {source})}) : Value{};
}

Value slice_first(Rewriter& make, const Slice& slice, const Value& value) {
  Value source = repeated_operand(value);
  if (!source) return {};
  if (const Dim size = source.shape()[slice.axis]; size != 1) {
    if (size != value.operand(0).shape()[slice.axis]) return {};
    source = make(slice, {source});
  }
  return make(Broadcast{value.shape()}, {source});
}

// Possible when no group of axes mixes repeated ones with others.
Value reshape_first(Rewriter& make, const Reshape& reshape, const Value& value) {
  const Value source = repeated_operand(value);
  if (!source) return {};
  const Shape& full = value.operand(0).shape();
  if (product(full) != product(reshape.shape)) return {};
  const auto is_repeated = [&](int axis) { return source.shape()[axis] == 1; };
  const auto is_kept = [&](int axis) { return source.shape()[axis] == full[axis]; };
  Shape small = reshape.shape;
  for (const auto& [from, to] : reshape_groups(full, reshape.shape)) {
    if (std::ranges::all_of(from, is_repeated)) {
      for (const int axis : to) small[axis] = 1;
    } else if (from.size() == 1 && to.size() == 1) {
      small[to[0]] = source.shape()[from[0]];
    } else if (!std::ranges::all_of(from, is_kept)) {
      return {};
    }
  }
  if (product(small) != source.type().count()) return {};
  return make(Broadcast{reshape.shape}, {make(Reshape{small}, {source})});
}

// The least shape that all the operands can be broadcast to on their way to `full`.
Shape least_common_shape(const std::vector<Value>& operands, const Shape& full) {
  Shape least(full.size(), 1);
  for (const Value& operand : operands) {
    for (size_t axis = 0; axis < full.size(); ++axis) {
      const Dim& size = before_broadcast(operand).shape()[axis];
      if (size != 1 && size != least[axis]) least[axis] = least[axis] == 1 ? size : full[axis];
    }
  }
  return least;
}

Value compute_first(Rewriter& make, const Value& value) {
  if (value.made_by<Map>() == nullptr && value.made_by<Cast>() == nullptr &&
      value.made_by<Bitcast>() == nullptr) {
    return {};
  }
  const Shape least = least_common_shape(value.node->operands, value.shape());
  if (least == value.shape()) return {};
  std::vector<Value> operands = value.node->operands;
  for (Value& operand : operands) operand = make(Broadcast{least}, {before_broadcast(operand)});
  return make(Broadcast{value.shape()}, {make(value.node->op, std::move(operands))});
}

}  // namespace

std::vector<Rule> broadcast_rules() {
  return {
      {"merge broadcasts", on(merge_broadcasts)},
      {"transpose before a broadcast", on(transpose_first)},
      {"slice before a broadcast", on(slice_first)},
      {"reshape before a broadcast", on(reshape_first)},
      {"compute before a broadcast", compute_first},
  };
}

}  // namespace lissom::passes
