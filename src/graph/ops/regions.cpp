#include "graph/ops/regions.h"

#include <algorithm>
#include <unordered_set>

#include "dim/analysis.h"
#include "graph/graph.h"
#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

void expect_inputs(const TypeContext& cx, int first, const Function& region) {
  for (int i = 0; i < std::ssize(region.inputs); ++i) {
    const Type& wanted = region.inputs[i].type();
    if (!covers(wanted, cx.operand(first + i))) {
      fail("operand {} must be {}, got {}", first + i, wanted, cx.operand(first + i));
    }
  }
}

void expect_no_index(const Function& body, const Dim& index) {
  const auto uses_index = [&](const Dim& size) { return depends_on(size, index); };
  for (const Value input : body.inputs) {
    if (std::ranges::any_of(input.shape(), uses_index)) {
      fail("the type of an input cannot depend on the index, as {} does", input.type());
    }
  }
}

Type either_type(const Type& a, const Type& b) {
  const bool are_akin = a.dtype == b.dtype && a.form.is_sequence == b.form.is_sequence;
  return are_akin ? common_type(a, b) : Type{.form = kAnyForm};
}

}  // namespace

bool If::has_effect() const {
  return std::ranges::any_of(regions, [](const auto& region) { return has_effects(*region); });
}

bool Loop::has_effect() const { return has_effects(*body[0]); }

std::vector<Type> outer_types(const Function& region, const Shape& hidden) {
  std::unordered_set<Dim> inner(hidden.begin(), hidden.end());
  for (const auto& node : region.nodes) {
    for (const Dim& symbol : symbols_bound_by(node->op)) inner.insert(symbol);
  }
  const auto is_inner = [&](const Dim& symbol) { return inner.contains(symbol); };
  std::vector<Type> types;
  for (const Output& output : region.outputs) {
    Type& type = types.emplace_back(output.value.type());
    type.elements.reset();
    for (Dim& size : type.shape) {
      if (std::ranges::any_of(symbols_in(size), is_inner)) size = kUnknownSize;
    }
  }
  return types;
}

std::vector<Type> If::infer(TypeContext& cx) const {
  if (regions.size() != conditions.size() + 1) {
    fail("{} conditions need {} regions, got {}", conditions.size(), conditions.size() + 1,
         regions.size());
  }
  int count = 0;
  for (const auto& region : regions) count += static_cast<int>(region->inputs.size());
  expect_operands(cx, count);

  std::vector<Type> results = outer_types(*regions[0]);
  int first = 0;
  for (const auto& region : regions) {
    expect_inputs(cx, first, *region);
    first += static_cast<int>(region->inputs.size());
    const std::vector<Type> own = outer_types(*region);
    if (own.size() != results.size()) {
      fail("one branch has {} outputs and another {}", results.size(), own.size());
    }
    for (size_t i = 0; i < own.size(); ++i) results[i] = either_type(results[i], own[i]);
  }
  return results;
}

std::vector<Type> Loop::infer(TypeContext& cx) const {
  if (body.size() != 1 || index.all.size() != 1) fail("a loop has one index and one body");
  const Function& region = *body[0];
  expect_operands(cx, static_cast<int>(region.inputs.size()));
  expect_inputs(cx, 0, region);
  expect_no_index(region, index.all[0]);

  std::vector<Type> results = outer_types(region, index.all);
  if (may_stop) {
    if (results.empty() || !covers({DType::Bool}, results.back())) {
      fail("the last output of a loop that may stop must be bool[]");
    }
    results.pop_back();
  }
  if (carried < 0 || carried > std::min(std::ssize(results), std::ssize(region.inputs))) {
    fail("the body cannot carry {} values", carried);
  }
  for (int i = 0; i < std::ssize(results); ++i) {
    if (i < carried && !covers(region.inputs[i].type(), results[i])) {
      fail("carried value {} goes in as {} but comes out as {}", i, region.inputs[i].type(),
           results[i]);
    }
    results[i] = i < carried ? region.inputs[i].type() : sequence_of(results[i]);
  }
  return results;
}

}  // namespace lissom::graph
