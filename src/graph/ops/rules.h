// What the type rules and meanings of the primitives share.
#pragma once

#include "base/error.h"
#include "graph/op.h"

namespace lissom::graph {

void expect_operands(const TypeContext& cx, int count);
void expect_rank(const Type& type, size_t rank);
void expect_axis(const Type& type, int64_t axis);
// The element type that all the operands have.
DType common_dtype(const TypeContext& cx);

// `what` names the sizes in the message, as in "the inner sizes".
void require_equal(TypeContext& cx, const Dim& a, const Dim& b, std::string_view what);
void require_equal(TypeContext& cx, const Shape& a, const Shape& b, std::string_view what);
void require_nonnegative(TypeContext& cx, const Shape& sizes);

}  // namespace lissom::graph
