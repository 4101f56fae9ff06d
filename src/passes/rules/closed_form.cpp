#include "passes/rules/closed_form.h"

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/elements.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "passes/match.h"

namespace lissom::passes {
namespace {

using graph::Value;
using kernel::Function;

// How many nodes one question may visit, which keeps simplify() linear in the graph's size.
constexpr int kMostSteps = 48;
// Products of sums can double in length at every step.
constexpr size_t kMostTerms = 16;

// The element at `position` of `count`, if they are evenly spaced.
template <class Element>
std::optional<Dim> progression(int64_t count, const Element& element, const Dim& position) {
  if (count == 0) return {};
  const Dim first = element(0);
  const Dim step = count > 1 ? element(1) - first : 0;
  for (int64_t i = 2; i < count; ++i) {
    if (element(i) != first + step * i) return {};
  }
  return first + step * position;
}

std::optional<Dim> combine(Function function, DType dtype, const Shape& x) {
  const bool is_logical = dtype == DType::Bool;
  switch (function) {
    case Function::Equal: return equal(x[0], x[1]);
    case Function::Less: return less(x[0], x[1]);
    case Function::LessEqual: return less_equal(x[0], x[1]);
    case Function::Select: return select(x[0], x[1], x[2]);
    case Function::Min: return min(x[0], x[1]);
    case Function::Max: return max(x[0], x[1]);
    case Function::Not: return is_logical ? std::optional(1 - x[0]) : std::nullopt;
    case Function::And: return is_logical ? std::optional(x[0] * x[1]) : std::nullopt;
    case Function::Or: return is_logical ? std::optional(either(x[0], x[1])) : std::nullopt;
    default: break;
  }
  if (dtype != DType::I64) return {};  // Narrower integers wrap around.
  switch (function) {
    case Function::Neg: return -x[0];
    case Function::Add: return x[0] + x[1];
    case Function::Sub: return x[0] - x[1];
    case Function::Mul: return graph::product_of_sizes(x[0], x[1]);
    default: return {};
  }
}

class Solver {
 public:
  std::optional<Dim> element(const Value& value, const Shape& at) {
    if (is_float(value.dtype()) || value.dtype() == DType::U64 || ++steps_ > kMostSteps) return {};
    const graph::Node& node = *value.node;
    if (value.made_by<graph::Iota>() != nullptr) return at[0];
    if (node.op.is_view()) {
      return element(value.operand(0), node.op.source(value.operand(0).type(), value.type(), at));
    }
    if (const auto* map = value.made_by<graph::Map>()) return mapped(*map, value, at);
    if (value.made_by<graph::Cast>() != nullptr) return converted(value, at);
    return listed(value, at);
  }

 private:
  std::optional<Dim> mapped(const graph::Map& map, const Value& value, const Shape& at) {
    Shape operands;
    for (const Value& operand : value.node->operands) {
      const std::optional<Dim> form = element(operand, at);
      if (!form || form->terms().size() > kMostTerms) return {};
      operands.push_back(*form);
    }
    return combine(map.function, value.dtype(), operands);
  }

  std::optional<Dim> converted(const Value& value, const Shape& at) {
    std::optional<Dim> form = element(value.operand(0), at);
    if (form && value.dtype() == DType::Bool) return 1 - equal(*form, 0);
    return value.dtype() == DType::I64 ? form : std::nullopt;
  }

  static std::optional<Dim> listed(const Value& value, const Shape& at) {
    if (const Tensor* tensor = constant_of(value)) {
      const auto number = [&](int64_t i) { return Dim(tensor->get_int(i)); };
      return progression(tensor->count(), number, linearize(at, value.shape()));
    }
    const std::optional<Shape>& elements = value.type().elements;
    if (value.made_by<graph::Sizes>() == nullptr || !elements) return {};
    const auto size = [&](int64_t i) { return (*elements)[i]; };
    return progression(std::ssize(*elements), size, linearize(at, value.shape()));
  }

  int steps_ = 0;
};

}  // namespace

std::optional<Dim> closed_form(const Value& value, const Shape& at) {
  try {
    return Solver().element(value, at);
  } catch (const Error&) {
    return {};  // The formula overflows, where the graph's arithmetic wraps around.
  }
}

}  // namespace lissom::passes
