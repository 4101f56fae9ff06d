// Follows the elements of small integer and bool tensors through operations, as sizes.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Enough for any shape, or any padding of one.
inline constexpr int64_t kMostKnownElements = 64;

// Whether a tensor is small enough, and of a type, to have known elements.
bool may_have_elements(const Type& type);

// Nothing if it has a constant factor that no shape has. Hashes do, and they must wrap around.
std::optional<Dim> product_of_sizes(const Dim& a, const Dim& b);

// The elements of the operation's result, if they follow from those of its operands.
std::optional<Shape> infer_elements(const Op& op, TypeContext& cx, const Type& result);

// Some exporters keep shapes in i32, so a size of that type does not wrap around but fails the run.
void require_i32(TypeContext& cx, const Dim& size);

}  // namespace lissom::graph
