// Concatenations and paddings that need not happen.
#include <algorithm>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/views.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

Value drop_empty_parts(Rewriter& make, const Concat& concat, const Value& value) {
  std::vector<Value> parts = value.node->operands;
  if (parts.size() == 1) return parts[0];
  const auto is_empty = [&](const Value& part) { return part.shape()[concat.axis] == 0; };
  if (std::erase_if(parts, is_empty) == 0) return {};
  return parts.empty() ? value.operand(0) : make(concat, std::move(parts));
}

const Slice* run_along(const Value& value, int64_t axis) {
  const auto* slice = value.made_by<Slice>();
  return slice != nullptr && slice->axis == axis && slice->step == 1 ? slice : nullptr;
}

Value join_adjacent_slices(Rewriter& make, const Concat& concat, const Value& value) {
  std::vector<Value> parts;
  for (const Value& part : value.node->operands) {
    const Slice* left = parts.empty() ? nullptr : run_along(parts.back(), concat.axis);
    const Slice* right = run_along(part, concat.axis);
    if (left != nullptr && right != nullptr && parts.back().operand(0) == part.operand(0) &&
        left->start + left->count == right->start) {
      Slice both = *left;
      both.count += right->count;
      parts.back() = make(both, {part.operand(0)});
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() < value.node->operands.size() ? make(concat, std::move(parts)) : Value{};
}

Value slice_one_part(Rewriter& make, const Slice& slice, const Value& value) {
  const auto* concat = value.operand(0).made_by<Concat>();
  if (concat == nullptr || concat->axis != slice.axis || slice.step != 1) return {};
  Slice within = slice;
  for (const Value& part : value.operand(0).node->operands) {
    if (!prove_nonnegative(within.start)) break;
    const Dim& size = part.shape()[slice.axis];
    if (prove_nonnegative(size - within.start - within.count)) return make(within, {part});
    within.start = within.start - size;
  }
  return {};
}

Value drop_empty_padding(Rewriter& /*make*/, const Pad& pad, const Value& value) {
  const auto is_zero = [](const Dim& amount) { return amount == 0; };
  const bool is_empty =
      std::ranges::all_of(pad.before, is_zero) && std::ranges::all_of(pad.after, is_zero);
  return is_empty ? value.operand(0) : Value{};
}

}  // namespace

std::vector<Rule> assemble_rules() {
  return {
      {"drop the empty parts of a concat", on(drop_empty_parts)},
      {"join adjacent slices", on(join_adjacent_slices)},
      {"slice one part of a concat", on(slice_one_part)},
      {"drop empty padding", on(drop_empty_padding)},
  };
}

}  // namespace lissom::passes
