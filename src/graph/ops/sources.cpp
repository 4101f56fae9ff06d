#include "graph/ops/sources.h"

#include "dim/analysis.h"
#include "graph/elements.h"
#include "graph/ops/rules.h"

namespace lissom::graph {

Type Input::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  if (has_default && !form.is_optional)
    fail("input \"{}\" has a default but is not optional", label);
  return {dtype, shape, {}, form, device};
}

Type Constant::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  Type type{value.dtype(), Shape(value.shape().begin(), value.shape().end())};
  type.scope = scope;
  if (value.count() > 0 && value.data() == nullptr) fail("a constant needs a value");
  if (type.dtype == DType::String) fail("strings have their numbers only at run time");
  if (!may_have_elements(type)) return type;
  Shape elements(value.count());
  for (int64_t i = 0; i < value.count(); ++i) {
    // The upper half of u64 is beyond a Dim.
    if (type.dtype == DType::U64 && value.get_int(i) < 0) return type;
    elements[i] = value.get_int(i);
  }
  type.elements = std::move(elements);
  return type;
}

Type Sizes::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  if (is_float(dtype) || is_coded(dtype)) fail("sizes cannot be of type {}", dtype);
  Type type{dtype, Shape(shape.begin(), shape.end()), elements};
  require_nonnegative(cx, type.shape);
  if (type.count() != std::ssize(elements)) fail("{} cannot hold {}", type, elements);
  if (dtype == DType::Bool) {
    for (Dim& element : *type.elements) {
      if (element.range().min < 0 || element.range().max > 1) element = 1 - equal(element, 0);
    }
  } else if (dtype == DType::I32) {
    for (const Dim& element : elements) require_i32(cx, element);
  } else if (dtype != DType::I64) {
    type.elements.reset();  // They may wrap around. infer_elements() finds them again if they fit.
  }
  return type;
}

kernel::Expr Sizes::element(Operands& /*in*/, const Shape& at) const {
  if (elements.empty()) return kernel::size(0, dtype);
  const Dim position = linearize(at, Shape(shape.begin(), shape.end()));
  kernel::Expr value = kernel::size(elements.back(), dtype);
  for (int64_t i = std::ssize(elements) - 2; i >= 0; --i) {
    if (elements[i] == elements[i + 1]) continue;
    value = kernel::choose(less_equal(position, i), kernel::size(elements[i], dtype), value);
  }
  return value;
}

Type Iota::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  require_nonnegative(cx, {count});
  return {DType::I64, {count}};
}

kernel::Expr Iota::element(Operands& /*in*/, const Shape& at) const { return kernel::size(at[0]); }

std::vector<Type> Check::infer(TypeContext& cx) const {
  expect_operands(cx, 0);
  return {};
}

std::string fill_in(std::string_view pattern, const Shape& values) {
  std::string message(pattern);
  size_t at = 0;
  for (const Dim& value : values) {
    at = message.find("{}", at);
    if (at == std::string::npos) break;
    message.replace(at, 2, to_string(value));
  }
  return message;
}

}  // namespace lissom::graph
