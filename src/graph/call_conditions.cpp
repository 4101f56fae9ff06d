#include "graph/call_conditions.h"

#include "base/str.h"
#include "dim/divisors.h"
#include "graph/ops/storage.h"

namespace lissom::graph {
namespace {

void add_range(const Dim& symbol, const Bindings& values, std::vector<Check>& checks) {
  const Dim& value = values.at(symbol);
  const auto [least, most] = symbol.range();
  const auto add = [&](const Dim& holds, std::string_view relation, const Dim& bound) {
    checks.push_back(
        {holds, str("the size {} must be {} {{}}, got {{}}", symbol, relation), {bound, value}});
  };
  if (least != Range().min) add(less_equal(least, value), "at least", least);
  if (symbol.is_index()) {
    const Dim extent = substitute(symbol.extent(), values);
    add(less(value, extent), "less than", extent);
  } else if (most < kSizeRange.max) {
    add(less_equal(value, most), "at most", most);
  }
}

// The parameters' sizes, and the extents of the grid or the block.
Shape outer_sizes(const kernel::Kernel& kernel) {
  Shape sizes;
  for (const kernel::Buffer& parameter : kernel.parameters) {
    sizes.insert(sizes.end(), parameter->shape.begin(), parameter->shape.end());
  }
  for (const Dim& index : kernel.block() != nullptr ? kernel.block()->axes : kernel.grid) {
    sizes.push_back(index.extent());
  }
  return sizes;
}

bool is_proved(const Check& check) { return check.condition == 1; }

std::vector<Check> conditions_of_ranges(const kernel::Kernel& kernel, const Bindings& values) {
  std::vector<Check> checks;
  for (const Dim& symbol : kernel.sizes) add_range(symbol, values, checks);
  std::erase_if(checks, is_proved);
  return checks;
}

std::vector<Check> conditions_of_view(Value view, const kernel::BufferNode& parameter) {
  const auto& [shape, strides, offset] = *view.made_by<View>();
  Dim first = offset;
  Dim last = offset;
  for (size_t i = 0; i < shape.size(); ++i) {
    first += (shape[i] - 1) * min(strides[i], 0);
    last += (shape[i] - 1) * max(strides[i], 0);
  }
  const Dim count = view.operand(0).type().count();
  const Dim is_empty = equal(product(shape), 0);
  const Dim bytes = offset * size_of(view.dtype());
  std::vector<Check> checks = {
      {either(less_equal(0, first) * less(last, count), is_empty),
       "the view reaches from element {} to {}, and its alloc has {}",
       {first, last, count}},
      {either(equal(bytes % parameter.alignment, 0), is_empty),
       str("the parameter {} has align={}, and the view starts at byte {{}}", parameter.name,
           parameter.alignment),
       {bytes}}};
  for (const Dim& size : shape) {
    checks.push_back({less_equal(0, size), "a size cannot be negative, got {}", {size}});
  }
  std::erase_if(checks, is_proved);
  return checks;
}

}  // namespace

Check divisor_check(const Dim& divisor) {
  return {1 - equal(divisor, 0), "a size is divided by zero", {}};
}

std::vector<Check> conditions_of_sizes(const kernel::Kernel& kernel, const Bindings& values) {
  std::vector<Check> checks = conditions_of_ranges(kernel, values);
  for (const Dim& divisor : doubtful_divisors(outer_sizes(kernel))) {
    checks.push_back(divisor_check(substitute(divisor, values)));
  }
  return checks;
}

std::vector<CallCondition> conditions_of_call(const Node& call, const kernel::Kernel& kernel) {
  if (kernel.place.empty()) return {};
  std::vector<CallCondition> conditions;
  const Bindings values = bind_sizes(kernel, call.op.as<Call>()->sizes);
  for (Check& check : conditions_of_ranges(kernel, values)) {
    conditions.push_back({&call, std::move(check)});
  }
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Value operand = call.operands[i];
    if (operand.made_by<View>() == nullptr) continue;
    for (Check& check : conditions_of_view(operand, *kernel.parameters[i])) {
      conditions.push_back({operand.node, std::move(check)});
    }
  }
  return conditions;
}

}  // namespace lissom::graph
