#include "graph/elements.h"

#include <algorithm>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/meaning.h"
#include "graph/ops/kernel_call.h"

namespace lissom::graph {
namespace {

using kernel::Expr;
using kernel::ExprKind;
using kernel::Function;

Range range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (size_of(dtype) == 8) return dtype == DType::U64 ? Range{.min = 0} : Range{};
  const int64_t count = int64_t{1} << 8 * size_of(dtype);
  return is_signed(dtype) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

bool fits(const Dim& value, DType dtype) {
  return value.range().min >= range_of(dtype).min && value.range().max <= range_of(dtype).max;
}

Dim magnitude(const Dim& value) { return max(value, -value); }

// Rounds towards zero, as the kernel level does.
Dim quotient(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  if (b.is_constant() && is_multiple(a, b.value())) return a / b;
  const Dim sign = 1 - 2 * less(b, 0);
  return sign * (max(a, 0) / magnitude(b) - max(-a, 0) / magnitude(b));
}

bool negative_only_for_empty_inputs(const Dim& value) {
  Bindings positive;
  for (const Dim& symbol : symbols_in(value)) {
    if (symbol.range() == kSizeRange) positive[symbol] = symbol + 1;
  }
  return !prove_nonnegative(value) && prove_nonnegative(substitute(value, positive));
}

std::optional<Dim> apply_to_conditions(Function function, const Shape& x) {
  switch (function) {
    case Function::Not: return 1 - x[0];
    case Function::And: return x[0] * x[1];
    case Function::Or: return either(x[0], x[1]);
    case Function::Xor: return 1 - equal(x[0], x[1]);
    default: return std::nullopt;
  }
}

std::optional<Dim> apply_to_sizes(Function function, DType dtype, const Shape& x) {
  switch (function) {
    case Function::Neg: return -x[0];
    case Function::Abs: return magnitude(x[0]);
    case Function::Add: return x[0] + x[1];
    case Function::Sub: return x[0] - x[1];
    case Function::Mul: return product_of_sizes(x[0], x[1]);
    case Function::Div: return quotient(x[0], x[1]);
    case Function::Rem: return max(x[0], 0) % magnitude(x[1]) - max(-x[0], 0) % magnitude(x[1]);
    case Function::Min: return min(x[0], x[1]);
    case Function::Max: return max(x[0], x[1]);
    case Function::Equal: return equal(x[0], x[1]);
    case Function::Less: return less(x[0], x[1]);
    case Function::LessEqual: return less_equal(x[0], x[1]);
    case Function::Select: return select(x[0], x[1], x[2]);
    default: return dtype == DType::Bool ? apply_to_conditions(function, x) : std::nullopt;
  }
}

// Evaluates an operation's meaning with sizes for values.
class SymbolicEvaluator {
 public:
  SymbolicEvaluator(const Meaning& meaning, TypeContext& cx) : meaning_(meaning), cx_(cx) {}

  std::optional<Dim> element(const Shape& at) {
    bind(meaning_.axes, at);
    return value(meaning_.element);
  }

 private:
  void bind(const Shape& indices, const Shape& values) {
    for (size_t i = 0; i < indices.size(); ++i) indices_[indices[i]] = values[i];
  }

  std::optional<Dim> value(const Expr& node) {
    if (is_float(node.type().dtype)) return std::nullopt;
    switch (node->kind) {
      case ExprKind::Constant: return node->integer;
      case ExprKind::Size: return substitute(node->dims[0], indices_);
      case ExprKind::Apply: return apply(node);
      case ExprKind::Cast: return cast(node);
      case ExprKind::Load: return load(node);
      case ExprKind::Reduce: return reduce(node);
      case ExprKind::Choose: return choose(node);
      case ExprKind::Lookup: return lookup(node);
      default: return std::nullopt;
    }
  }

  std::optional<Dim> apply(const Expr& node) {
    Shape operands;
    for (const Expr& operand : node->operands) {
      const std::optional<Dim> known = value(operand);
      if (!known) return std::nullopt;
      operands.push_back(*known);
    }
    // PyTorch writes a strided size as (n - 1) / stride + 1. Only if it rounds down is it seen to
    // be the convolution's, which is worth refusing an n of 0 for.
    if (node->function == Function::Div && prove_less(0, operands[1]) &&
        negative_only_for_empty_inputs(operands[0])) {
      cx_.require(less_equal(0, operands[0]),
                  "dividing {}, which comes from a size of 0, is not supported", {operands[0]});
      return operands[0] / operands[1];
    }
    return apply_to_sizes(node->function, node.type().dtype, operands);
  }

  std::optional<Dim> cast(const Expr& node) {
    const std::optional<Dim> known = value(node->operands[0]);
    return known && node.type().dtype == DType::Bool ? 1 - equal(*known, 0) : known;
  }

  std::optional<Dim> load(const Expr& node) {
    const auto operand = std::ranges::find(meaning_.operands, node->buffer);
    const std::optional<Shape>& elements =
        cx_.operand(static_cast<int>(operand - meaning_.operands.begin())).elements;
    const auto position = substitute(offset_in(node->buffer, node->dims), indices_).constant();
    if (!elements || !position) return std::nullopt;
    return elements->at(*position);
  }

  std::optional<Dim> reduce(const Expr& node) {
    if (node->operands.size() != 1) return std::nullopt;
    Shape extents;
    for (const Dim& index : node->dims) extents.push_back(index.extent());
    const std::optional<int64_t> count = product(extents).constant();
    if (!count || *count > kMostKnownElements) return std::nullopt;
    Expr total = kernel::identity(node->reducer, node.type());
    for (int64_t i = 0; i < *count; ++i) {
      bind(node->dims, delinearize(i, extents));
      const std::optional<Dim> known = value(node->operands[0]);
      if (!known) return std::nullopt;
      const Expr term = kernel::size(*known, node.type().dtype);
      total = i == 0 ? term : kernel::combine(node->reducer, total, term);
    }
    return value(total);
  }

  std::optional<Dim> choose(const Expr& node) {
    const std::optional<int64_t> holds = substitute(node->dims[0], indices_).constant();
    return holds ? value(node->operands[*holds != 0 ? 0 : 1]) : std::nullopt;
  }

  std::optional<Dim> lookup(const Expr& node) {
    const std::optional<Dim> index = value(node->operands[0]);
    if (!index || less_equal(0, *index) * less(*index, node->dims[0].extent()) != 1) {
      return std::nullopt;
    }
    bind(node->dims, {*index});
    return value(node->operands[1]);
  }

  const Meaning& meaning_;
  TypeContext& cx_;
  Bindings indices_;
};

std::optional<Shape> evaluate_elements(const Op& op, TypeContext& cx, const Type& result) {
  const Meaning meaning = meaning_of(op, cx.operands(), result);
  if (!meaning.element) return std::nullopt;
  SymbolicEvaluator evaluator(meaning, cx);
  Shape elements;
  try {
    for (int64_t i = 0; i < result.count().value(); ++i) {
      const std::optional<Dim> element = evaluator.element(delinearize(i, result.shape));
      if (!element) return std::nullopt;
      elements.push_back(*element);
    }
  } catch (const Error&) {
    return std::nullopt;  // Sizes refuse to overflow, where a tensor's integers wrap around.
  }
  return elements;
}

}  // namespace

bool may_have_elements(const Type& type) {
  return !is_float(type.dtype) && !is_coded(type.dtype) && type.is_plain() &&
         all_constant(type.shape) && type.count().value() <= kMostKnownElements;
}

std::optional<Dim> product_of_sizes(const Dim& a, const Dim& b) {
  constexpr int64_t kLargestFactor = int64_t{1} << 28;
  Dim product = a * b;
  if (!product.is_constant() && known_factor(product) > kLargestFactor) return std::nullopt;
  return product;
}

std::optional<Shape> infer_elements(const Op& op, TypeContext& cx, const Type& result) {
  if (op.on_host() || !may_have_elements(result)) return std::nullopt;
  // A kernel's values may wrap around on the way, and only the result is held against its type.
  if (op.as<KernelCall>() != nullptr) return std::nullopt;
  std::optional<Shape> elements = evaluate_elements(op, cx, result);
  if (!elements) return std::nullopt;
  for (const Dim& element : *elements) {
    if (result.dtype == DType::Bool || fits(element, result.dtype)) continue;
    // Narrower types are data, and may be meant to wrap.
    if (result.dtype != DType::I32 || element.is_constant()) return std::nullopt;
    require_i32(cx, element);
  }
  return elements;
}

void require_i32(TypeContext& cx, const Dim& size) {
  const Range range = range_of(DType::I32);
  cx.require(less_equal(range.min, size) * less_equal(size, range.max),
             "the size {} does not fit an i32", {size});
}

}  // namespace lissom::graph
