// Identities that hold for every value, NaN and the sign of zero included.
#include <cmath>

#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "passes/match.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using graph::Cast;
using graph::Map;
using graph::MatMul;
using graph::Reduce;
using graph::Value;
using kernel::Function;

// Whether f(x, operand) is x.
bool is_right_identity(Function function, const Value& operand) {
  const std::optional<double> scalar = scalar_of(operand);
  if (!scalar) return false;
  const DType dtype = operand.dtype();
  switch (function) {
    // Adding +0.0 turns -0.0 into +0.0, so it is -0.0 that changes nothing.
    case Function::Add: return *scalar == 0 && (!is_float(dtype) || std::signbit(*scalar));
    case Function::Sub: return *scalar == 0 && !std::signbit(*scalar);
    case Function::Mul:
    case Function::Div:
    case Function::Pow: return *scalar == 1;
    case Function::And: return dtype == DType::Bool && *scalar == 1;
    case Function::Or:
    case Function::Xor: return *scalar == 0;
    default: return false;
  }
}

bool is_commutative(Function function) {
  return function == Function::Add || function == Function::Mul || function == Function::And ||
         function == Function::Or || function == Function::Xor;
}

Value drop_identity(Rewriter& /*make*/, const Map& map, const Value& value) {
  if (arity(map.function) != 2) return {};
  if (is_right_identity(map.function, value.operand(1))) return value.operand(0);
  if (is_commutative(map.function) && is_right_identity(map.function, value.operand(0))) {
    return value.operand(1);
  }
  return {};
}

Value decided_logic(Rewriter& /*make*/, const Map& map, const Value& value) {
  if (value.dtype() != DType::Bool) return {};
  if (map.function != Function::And && map.function != Function::Or) return {};
  const double deciding = map.function == Function::Or ? 1 : 0;
  for (const Value& operand : value.node->operands) {
    if (scalar_of(operand) == deciding) return operand;
  }
  return {};
}

Value decided_select(Rewriter& make, const Map& map, const Value& value) {
  if (map.function != Function::Select) return {};
  const Value condition = value.operand(0);
  if (const auto known = scalar_of(condition)) return value.operand(*known != 0 ? 1 : 2);
  if (value.operand(1) == value.operand(2)) return value.operand(1);
  if (!is_map(condition, Function::Not)) return {};
  return make(map, {condition.operand(0), value.operand(2), value.operand(1)});
}

Value cancel_negations(Rewriter& /*make*/, const Map& map, const Value& value) {
  const bool negates = map.function == Function::Not || map.function == Function::Neg;
  return negates && is_map(value.operand(0), map.function) ? value.operand(0).operand(0) : Value{};
}

Value square(Rewriter& make, const Map& map, const Value& value) {
  if (map.function != Function::Pow || scalar_of(value.operand(1)) != 2) return {};
  return make(Map{Function::Mul}, {value.operand(0), value.operand(0)});
}

// Whether `to` holds every value of `from`, and is the same kind of number.
bool is_widening(DType from, DType to) {
  if (from == DType::Bool) return true;
  if (size_of(to) <= size_of(from) || is_float(from) != is_float(to)) return false;
  return is_signed(to) || !is_signed(from);
}

Value merge_casts(Rewriter& make, const Cast& cast, const Value& value) {
  const Value operand = value.operand(0);
  if (operand.dtype() == cast.to) return operand;
  if (operand.made_by<Cast>() == nullptr) return {};
  const Value source = operand.operand(0);
  return is_widening(source.dtype(), operand.dtype()) ? make(cast, {source}) : Value{};
}

Value reduce_one_element(Rewriter& /*make*/, const Reduce& /*reduce*/, const Value& value) {
  return value.shape() == value.operand(0).shape() ? value.operand(0) : Value{};
}

// Exports work out a rotation's angles so. As a matmul's factors, half precision would round them.
Value multiply_outer_product(Rewriter& make, const MatMul& /*matmul*/, const Value& value) {
  const Value columns = value.operand(1);
  if (!is_float(value.dtype()) || columns.rank() == 2 || value.operand(0).shape().back() != 1) {
    return {};
  }
  const auto spread = [&](Value part) { return make(graph::Broadcast{value.shape()}, {part}); };
  const Value product = make(Map{Function::Mul}, {spread(value.operand(0)), spread(columns)});
  const Value zero = scalar(make.builder(), value.dtype(), 0);  // A sum of products is never -0.
  const Value zeros = spread(make(graph::Reshape{Shape(value.rank(), 1)}, {zero}));
  return make(Map{Function::Add}, {product, zeros});
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {
      {"drop an identity operand", on(drop_identity)},
      {"and with false, or with true", on(decided_logic)},
      {"select that is decided", on(decided_select)},
      {"cancel negations", on(cancel_negations)},
      {"square by multiplying", on(square)},
      {"merge casts", on(merge_casts)},
      {"reduce one element", on(reduce_one_element)},
      {"multiply an outer product", on(multiply_outer_product)},
  };
}

}  // namespace lissom::passes
