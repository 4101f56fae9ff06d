#include "kernel/expr.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/words.h"
#include "dim/analysis.h"

namespace lissom::kernel {
namespace {

void require_index(const Dim& dim) {
  if (!dim.is_index()) fail("{} is not an index", dim);
}

void require_scalar(const Expr& value, std::string_view what) {
  if (value.type().lanes != 1) fail("{} must be a scalar, got {}", what, value.type());
}

DType reduced_type(Reducer reducer, std::span<const Expr> operands) {
  const size_t wanted = reducer >= Reducer::Dot ? 2 : 1;
  if (operands.size() != wanted) {
    fail("{} takes {}, got {}", reducer, counted(wanted, "operand"), operands.size());
  }
  const DType first = operands.front().type().dtype;
  const DType last = operands.back().type().dtype;
  if (compute_type(first) != compute_type(last)) {
    fail("{} takes operands of one type, got {} and {}", reducer, first, last);
  }
  if (reducer != Reducer::Dot && is_half(first)) fail("{} does not take {}", reducer, first);
  if (reducer > Reducer::Dot && !is_float(first)) fail("{} does not take {}", reducer, first);
  return compute_type(first);
}

Expr extreme(Type type, bool highest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(type.dtype)) return constant(type, highest ? kInfinity : -kInfinity);
  if (type.dtype == DType::Bool) return integer(type, highest ? 1 : 0);
  const int spare_bits = 64 - 8 * size_of(type.dtype);
  if (is_signed(type.dtype)) return integer(type, (highest ? INT64_MAX : INT64_MIN) >> spare_bits);
  return integer(type, highest ? static_cast<int64_t>(UINT64_MAX >> spare_bits) : 0);
}

}  // namespace

std::string to_string(Type type) {
  return type.lanes == 1 ? str("{}", type.dtype) : str("{}x{}", type.dtype, type.lanes);
}

Buffer make_buffer(std::string name, DType dtype, Shape shape, Scope scope, int alignment,
                   Shape strides) {
  if (strides.empty()) strides = row_major_strides(shape);
  if (strides.size() != shape.size()) {
    fail("{} has {} axes but {} strides", name, shape.size(), strides.size());
  }
  return std::make_shared<const BufferNode>(
      BufferNode{std::move(name), dtype, std::move(shape), std::move(strides), scope, alignment});
}

void require_indices(const Buffer& buffer, const Shape& indices) {
  if (indices.size() == buffer->shape.size()) return;
  fail("{} has {}, got {}", buffer->name, counted(buffer->shape.size(), "axis", "axes"),
       counted(indices.size(), "index", "indices"));
}

Dim span_of(const Shape& shape, const Shape& strides) {
  Dim span = 1;
  for (size_t i = 0; i < shape.size(); ++i) span += (shape[i] - 1) * strides[i];
  return span;
}

Dim offset_in(const Buffer& buffer, std::span<const Dim> indices) {
  Dim offset = dot(indices, buffer->strides);
  if (buffer->swizzle == 0) return offset;
  // The number of the piece within its row is xored with that of the line of 128 bytes.
  const int piece = 16 / size_of(buffer->dtype);
  const Dim row = linearize(indices.first(indices.size() - 1),
                            std::span(buffer->shape).first(indices.size() - 1));
  const Dim line = row / (128 / buffer->swizzle);
  Dim swizzled = row * buffer->shape.back() + indices.back() % piece;
  for (int bit = 1; bit < buffer->swizzle / 16; bit *= 2) {
    swizzled += (indices.back() / (piece * bit) + line / bit) % 2 * (piece * bit);
  }
  return recombine(swizzled);
}

Expr::Expr(ExprNode node) : node_(std::make_shared<const ExprNode>(std::move(node))) {}

Expr constant(Type type, double value) {
  if (!is_float(type.dtype)) return integer(type, static_cast<int64_t>(value));
  // The node holds exactly the value that its type can.
  const auto narrow = static_cast<float>(value);
  if (type.dtype == DType::F32) value = narrow;
  if (type.dtype == DType::F16) value = f16_to_float(float_to_f16(narrow));
  if (type.dtype == DType::BF16) value = bf16_to_float(float_to_bf16(narrow));
  return Expr({.kind = ExprKind::Constant, .type = type, .real = value});
}

Expr integer(Type type, int64_t value) {
  if (is_float(type.dtype)) return constant(type, static_cast<double>(value));
  if (type.dtype == DType::Bool) value = value != 0 ? 1 : 0;
  // It wraps around, so that the node holds exactly the value that its type can.
  const int spare_bits = 64 - 8 * size_of(type.dtype);
  const uint64_t bits = static_cast<uint64_t>(value) << spare_bits;
  value = is_signed(type.dtype) ? static_cast<int64_t>(bits) >> spare_bits
                                : static_cast<int64_t>(bits >> spare_bits);
  return Expr({.kind = ExprKind::Constant, .type = type, .integer = value});
}

Expr size(const Dim& value, DType dtype) {
  if (is_float(dtype)) fail("a size is an integer or a bool, not {}", dtype);
  if (value.is_constant()) return integer({dtype}, value.value());
  return Expr({.kind = ExprKind::Size, .type = {dtype}, .dims = {value}});
}

Expr holds(const Dim& condition) { return size(condition, DType::Bool); }

Expr apply(Function function, std::vector<Expr> operands) {
  int lanes = 1;
  std::vector<DType> types;
  for (const Expr& operand : operands) {
    lanes = std::max(lanes, operand.type().lanes);
    types.push_back(operand.type().dtype);
  }
  const DType dtype = result_type(function, types);
  if (is_half(types.back()) && function != Function::Select) {
    fail("{} does not take {}: cast to f32 first", function, types.back());
  }
  for (Expr& operand : operands) operand = splat(operand, lanes);
  return Expr({.kind = ExprKind::Apply,
               .type = {dtype, lanes},
               .operands = std::move(operands),
               .function = function});
}

Expr cast(const Expr& value, DType dtype) {
  if (value.type().dtype == dtype) return value;
  const Type type = {dtype, value.type().lanes};
  if (value->kind == ExprKind::Constant && is_float(dtype) && is_float(value.type().dtype)) {
    return constant(type, value->real);
  }
  // Bits that were only widened come back as they were, which those of a NaN otherwise would not.
  if (value->kind == ExprKind::Cast && value.type().dtype == DType::F32 && is_half(dtype)) {
    const Expr& source = value->operands[0];
    if (source->kind == ExprKind::Bitcast && source.type() == type) return source;
  }
  return Expr({.kind = ExprKind::Cast, .type = type, .operands = {value}});
}

Expr load(const Buffer& buffer, Shape indices, int lanes, const Dim& guard,
          const std::optional<Dim>& count) {
  require_indices(buffer, indices);
  return Expr({.kind = ExprKind::Load,
               .type = {buffer->dtype, lanes},
               .dims = std::move(indices),
               .buffer = buffer,
               .guard = guard,
               .count = count.value_or(lanes)});
}

Expr reduce(Reducer reducer, Shape over, std::vector<Expr> operands) {
  for (const Dim& index : over) require_index(index);
  for (const Expr& operand : operands) require_scalar(operand, "what is reduced");
  const DType dtype = reduced_type(reducer, operands);
  return Expr({.kind = ExprKind::Reduce,
               .type = {dtype},
               .operands = std::move(operands),
               .dims = std::move(over),
               .reducer = reducer});
}

Expr choose(const Dim& condition, const Expr& then, const Expr& otherwise) {
  if (then.type() != otherwise.type()) {
    fail("choose takes values of one type, got {} and {}", then.type(), otherwise.type());
  }
  if (condition.is_constant()) return condition != 0 ? then : otherwise;
  return Expr({.kind = ExprKind::Choose,
               .type = then.type(),
               .operands = {then, otherwise},
               .dims = {condition}});
}

Expr lookup(const Dim& index, const Expr& value, const Expr& body) {
  require_index(index);
  if (!is_integer(value.type().dtype)) fail("an index must be an integer, got {}", value.type());
  return Expr(
      {.kind = ExprKind::Lookup, .type = body.type(), .operands = {value, body}, .dims = {index}});
}

Expr variable(std::string name, Type type) {
  return Expr({.kind = ExprKind::Variable, .type = type, .name = std::move(name)});
}

Expr bitcast(const Expr& value, Type type) {
  const Type from = value.type();
  if (from == type) return value;
  if (size_of(from.dtype) * from.lanes != size_of(type.dtype) * type.lanes) {
    fail("cannot see {} as {}: their sizes differ", from, type);
  }
  return Expr({.kind = ExprKind::Bitcast, .type = type, .operands = {value}});
}

Expr splat(const Expr& value, int lanes) {
  if (value.type().lanes == lanes) return value;
  if (value.type().lanes != 1) fail("expected {} lanes, got {}", lanes, value.type());
  if (value->kind == ExprKind::Constant) {
    ExprNode wide = *value;
    wide.type.lanes = lanes;
    return Expr(std::move(wide));
  }
  return Expr({.kind = ExprKind::Splat, .type = {value.type().dtype, lanes}, .operands = {value}});
}

Expr shuffle(std::vector<Expr> operands, std::vector<int> picks) {
  if (operands.empty() || picks.empty()) fail("shuffle needs operands and lanes to pick");
  const DType dtype = operands[0].type().dtype;
  int lanes = 0;
  for (const Expr& operand : operands) {
    if (operand.type().dtype != dtype) {
      fail("shuffle takes one element type, got {} and {}", dtype, operand.type().dtype);
    }
    lanes += operand.type().lanes;
  }
  for (const int pick : picks) {
    if (pick < 0 || pick >= lanes) fail("shuffle picks lane {} of {}", pick, lanes);
  }
  const Type type = {dtype, static_cast<int>(picks.size())};
  return Expr({.kind = ExprKind::Shuffle,
               .type = type,
               .operands = std::move(operands),
               .picks = std::move(picks)});
}

Expr slice_lanes(const Expr& vector, int first, int count) {
  if (first == 0 && count == vector.type().lanes) return vector;
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return shuffle({vector}, std::move(picks));
}

Expr join_lanes(std::vector<Expr> parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<int> picks;
  for (const Expr& part : parts) picks.resize(picks.size() + part.type().lanes);
  std::iota(picks.begin(), picks.end(), 0);
  return shuffle(std::move(parts), std::move(picks));
}

Expr address(const Buffer& buffer, Shape indices) {
  require_indices(buffer, indices);
  return Expr({.kind = ExprKind::Address,
               .type = {DType::U64},
               .dims = std::move(indices),
               .buffer = buffer});
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Function::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Function::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Function::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return apply(Function::Div, {a, b}); }

Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Function::Fma, {a, b, c}); }

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return apply(Function::Select, {condition, then, otherwise});
}

Expr select(const Dim& condition, const Expr& then, const Expr& otherwise) {
  return select(holds(condition), then, otherwise);
}

bool is_zero(const Expr& value) {
  return value->kind == ExprKind::Constant && value->integer == 0 && value->real == 0 &&
         !std::signbit(value->real);
}

Expr identity(Reducer reducer, Type type) {
  if (reducer == Reducer::Min || reducer == Reducer::Max) {
    return extreme(type, reducer == Reducer::Min);
  }
  return integer(type, reducer == Reducer::Product ? 1 : 0);
}

Expr combine(Reducer reducer, const Expr& a, const Expr& b) {
  switch (reducer) {
    case Reducer::Sum:
    case Reducer::Dot: return a + b;
    case Reducer::Product: return a * b;
    case Reducer::Min: return apply(Function::Min, {a, b});
    case Reducer::Max: return apply(Function::Max, {a, b});
    default: bug("{} does not combine two values", reducer);
  }
}

}  // namespace lissom::kernel
