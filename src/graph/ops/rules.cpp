#include "graph/ops/rules.h"

#include "base/words.h"

namespace lissom::graph {

void expect_operands(const TypeContext& cx, int count) {
  if (cx.operand_count() != count)
    fail("expected {}, got {}", counted(count, "operand"), cx.operand_count());
}

void expect_rank(const Type& type, size_t rank) {
  if (type.shape.size() != rank) fail("expected rank {}, got {}", rank, type);
}

void expect_axis(const Type& type, int64_t axis) {
  if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", type, axis);
}

void expect_arithmetic(DType dtype) {
  if (dtype == DType::Bool || is_coded(dtype)) fail("expected numbers, got {}", dtype);
}

DType common_dtype(const TypeContext& cx) {
  if (cx.operand_count() == 0) fail("expected at least one operand");
  const DType dtype = cx.operand(0).dtype;
  for (int i = 1; i < cx.operand_count(); ++i) {
    if (cx.operand(i).dtype != dtype) {
      fail("the element types must be equal, got {} and {}", dtype, cx.operand(i).dtype);
    }
  }
  return dtype;
}

void require_equal(TypeContext& cx, const Dim& a, const Dim& b, std::string_view what) {
  if (a != b) cx.require(equal(a, b), std::string(what) + " must be equal, got {} and {}", {a, b});
}

void require_equal(TypeContext& cx, const Shape& a, const Shape& b, std::string_view what) {
  if (a.size() != b.size()) fail("{} must be equal, got {} and {}", what, a, b);
  for (size_t i = 0; i < a.size(); ++i) require_equal(cx, a[i], b[i], what);
}

void require_nonnegative(TypeContext& cx, const Shape& sizes) {
  for (const Dim& size : sizes) {
    cx.require(less_equal(0, size), "a size cannot be negative, got {}", {size});
  }
}

kernel::Expr as_stored(const kernel::Expr& element, DType dtype) {
  const bool is_widened = element->kind == kernel::ExprKind::Cast && is_half(dtype) &&
                          element->operands[0].type().dtype == dtype;
  return is_widened ? element->operands[0] : cast(element, dtype);
}

}  // namespace lissom::graph
