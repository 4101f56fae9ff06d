// Reductions at a point, as plain loops with their invariant parts computed first.
#include <algorithm>
#include <unordered_set>

#include "kernel/walk.h"
#include "schedule/accumulator.h"
#include "schedule/evaluator.h"

namespace lissom::schedule {

using kernel::Expr;
using kernel::ExprKind;
using kernel::Function;
using kernel::Reducer;

namespace {

// Windows up to 5 x 5 are written out, so that their loads can all be in flight.
constexpr int64_t kMostUnrolledSteps = 25;

}  // namespace

// Computes the largest parts that are wanted and need none of the unbound indices. What lies
// under a Choose or a Lookup may be out of bounds here, so those are taken whole or not at all.
void Evaluator::compute_parts(const Expr& node, Shape unbound, const Filter& wanted) {
  std::unordered_set<const kernel::ExprNode*> seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& part) {
    if (known_.contains(part.get()) || !seen.insert(part.get()).second) return;
    const Shape needs = free_symbols(part);
    if (std::ranges::find_first_of(needs, unbound) == needs.end() && wanted(part)) {
      compute(part);
    } else if (part->kind != ExprKind::Choose && part->kind != ExprKind::Lookup) {
      if (part->kind == ExprKind::Reduce) {
        unbound.insert(unbound.end(), part->dims.begin(), part->dims.end());
      }
      std::ranges::for_each(part->operands, visit);
    }
  };
  visit(node);
}

void Evaluator::preload(const Expr& node, bool constants_only) {
  const auto must_wait = [&](const Expr& part) {
    if (part->kind == ExprKind::Reduce) return true;
    if (!constants_only) return false;
    return part->kind == ExprKind::Lookup ||
           (part->buffer && part->buffer->scope != kernel::Scope::Constant);
  };
  compute_parts(node, {}, [&](const Expr& part) {
    return std::ranges::none_of(kernel::post_order({&part, 1}), must_wait);
  });
}

void Evaluator::over(std::span<const Dim> indices, const Step& step) {
  if (indices.empty()) return step(*this);
  const auto at = [&](const Dim& position) {
    Evaluator inner = *this;
    inner.point_.axes[indices[0]] = position;
    inner.over(indices.subspan(1), step);
  };
  Dim steps = 1;
  for (const Dim& index : indices) steps *= index.extent();
  if (steps.is_constant() && steps.value() <= kMostUnrolledSteps) {
    for (int64_t i = 0; i < indices[0].extent().constant().value_or(0); ++i) at(i);
  } else {
    loops_.loop("step", indices[0].extent(), at);
  }
}

Expr Evaluator::reduce(const Expr& node) {
  compute_parts(node, {}, [&](const Expr& part) { return part.get() != node.get(); });
  const Accumulator total(loops_, node->reducer,
                          {node.type().dtype, varies(node) ? point_.lanes.width : 1});
  over(node->dims, [&](Evaluator& step) {
    const Expr first = step.compute(node->operands[0]);
    if (node->reducer != Reducer::Dot) return total.add(first);
    total.add_product(first, step.compute(node->operands[1]));
  });
  return total.value();
}

Expr Evaluator::softmax_dot(const Expr& node) {
  compute_parts(node, {}, [&](const Expr& part) { return part.get() != node.get(); });
  const Expr& logit = node->operands[0];
  const kernel::Type type = {node.type().dtype, varies(logit) ? point_.lanes.width : 1};
  const Accumulator top(loops_, Reducer::Max, type);
  over(node->dims, [&](Evaluator& step) { top.add(step.compute(logit)); });
  const Accumulator weights(loops_, Reducer::Sum, type);
  const Accumulator total(loops_, Reducer::Sum,
                          {type.dtype, varies(node) ? point_.lanes.width : 1});
  over(node->dims, [&](Evaluator& step) {
    const Expr weight =
        loops_.let("weight", apply(Function::Exp, {step.compute(logit) - top.value()}));
    weights.add(weight);
    total.add_product(weight, step.compute(node->operands[1]));
  });
  const Expr zero = kernel::constant({type.dtype}, 0);
  Expr is_void = apply(Function::Equal, {weights.value(), zero});  // There are no keys.
  if (node->reducer == Reducer::GuardedSoftmaxDot) {
    is_void = apply(Function::Or, {is_void, apply(Function::IsNan, {weights.value()})});
  }
  return select(is_void, zero, total.value() / weights.value());
}

}  // namespace lissom::schedule
