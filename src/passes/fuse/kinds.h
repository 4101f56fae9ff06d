// How fusion sees the primitives.
#pragma once

#include <optional>

#include "base/tensor.h"
#include "graph/graph.h"

namespace lissom::passes::fusion {

using graph::Node;
using graph::Value;

enum class Kind : uint8_t {
  Memory,       // An input, a constant, or a result of the host's or of a routine.
  Anchor,       // A contraction or a pool: a kernel is built around each.
  Elementwise,  // Reads its operands at its own index.
  View,
  Reduce,
  Concat,
  Other,
};
Kind kind_of(const Node& node);

// Whether fusion leaves it as it is, and gives it its operands whole: the host's, a routine, or
// a hand-written kernel with no formula.
bool stands_alone(const Node& node);

// Whether it is a view that has each of its operand's elements exactly once.
bool is_rearrangement(const Node& node);
// For such a view: where the operand's element at this index ends up.
Shape destination(const Node& node, const Shape& at);

// Whether it is a contraction that runs as a product of matrices, which a depthwise convolution
// does not.
bool multiplies_matrices(const Node& node);
// Whether it is a constant or unpacked, or a cast of either, which packing applies.
bool is_weight(Value value);
// Whether it is unpacked, or a cast of that. Storing it would undo the packing.
bool is_unpacked(const Node& node);

// For an operand that an anchor reads many times, and so from memory: the axis that it wants
// innermost. Nothing for the other operands.
std::optional<int> wanted_minor_axis(const Node& anchor, int operand);

// The innermost axis of a view's operand that an axis of the view runs along, and the way back.
std::optional<int> operand_axis(const Node& view, int axis);
std::optional<int> result_axis(const Node& view, int axis);

// As a kernel's constant, in the type that kernels compute it in.
kernel::Expr first_element(const Tensor& tensor);

}  // namespace lissom::passes::fusion
