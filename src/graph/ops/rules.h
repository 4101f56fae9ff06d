// What the type rules and meanings of the primitives share.
#pragma once

#include "base/error.h"
#include "graph/op.h"

namespace lissom::graph {

void expect_operands(const TypeContext& cx, int count);
void expect_rank(const Type& type, size_t rank);
void expect_axis(const Type& type, int64_t axis);
// Refuses bools and the coded types.
void expect_arithmetic(DType dtype);
// The element type that all the operands have.
DType common_dtype(const TypeContext& cx);

// `what` names the sizes in the message, as in "the inner sizes".
void require_equal(TypeContext& cx, const Dim& a, const Dim& b, std::string_view what);
void require_equal(TypeContext& cx, const Shape& a, const Shape& b, std::string_view what);
void require_nonnegative(TypeContext& cx, const Shape& sizes);

// An element in the type that it is stored in. A way through f32 and back would change the bits of
// a NaN.
kernel::Expr as_stored(const kernel::Expr& element, DType dtype);

}  // namespace lissom::graph
