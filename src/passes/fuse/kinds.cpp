#include "passes/fuse/kinds.h"

#include <algorithm>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/quantization.h"
#include "graph/ops/routines.h"
#include "graph/ops/sources.h"
#include "graph/ops/unpack.h"
#include "graph/ops/views.h"
#include "kernel/walk.h"

namespace lissom::passes::fusion {
namespace {

template <class... Ops>
bool is(const Node& node) {
  return ((node.op.as<Ops>() != nullptr) || ...);
}

Kind kind_of_formula(const Node& node, const graph::KernelCall& call) {
  const auto reduces = [](const kernel::Expr& part) {
    return part->kind == kernel::ExprKind::Reduce;
  };
  if (std::ranges::any_of(post_order(*call.definition->block()), reduces)) return Kind::Anchor;
  for (int i = 0; i < node.operands.size(); ++i) {
    if (!call.reads_in_step(i)) return Kind::Other;
  }
  return Kind::Elementwise;
}

}  // namespace

Kind kind_of(const Node& node) {
  using namespace graph;
  if (is<Input, Constant>(node) || stands_alone(node)) return Kind::Memory;
  if (is<MatMul, Conv, Attention, Pool>(node)) return Kind::Anchor;
  if (is<Map, Cast, Bitcast, Quantize, Dequantize>(node)) return Kind::Elementwise;
  if (const auto* call = node.op.as<KernelCall>()) return kind_of_formula(node, *call);
  if (is<Reduce>(node)) return Kind::Reduce;
  if (is<Concat>(node)) return Kind::Concat;
  return node.op.is_view() ? Kind::View : Kind::Other;
}

bool stands_alone(const Node& node) {
  if (const auto* call = node.op.as<graph::KernelCall>()) return !call->has_formula();
  return node.op.on_host() || is_routine(node.op);
}

bool is_rearrangement(const Node& node) {
  return is<graph::Reshape, graph::Transpose, graph::MatchCast>(node);
}

Shape destination(const Node& node, const Shape& at) {
  if (const auto* transpose = node.op.as<graph::Transpose>()) {
    Shape moved;
    for (const int64_t axis : transpose->perm) moved.push_back(at[axis]);
    return moved;
  }
  if (is<graph::MatchCast>(node)) return at;
  const graph::Type& operand = node.operands[0].type();
  return graph::Reshape{operand.shape}.source(node.results[0], operand, at);
}

bool multiplies_matrices(const Node& node) {
  if (const auto* conv = node.op.as<graph::Conv>()) {
    return conv->groups == 1 || node.operands[1].shape()[0] != conv->groups;
  }
  return is<graph::MatMul, graph::Attention>(node);
}

bool is_weight(Value value) {
  if (is<graph::Cast>(*value.node)) value = value.operand(0);
  return is<graph::Constant, graph::Unpack>(*value.node);
}

bool is_unpacked(const Node& node) {
  return is<graph::Unpack>(is<graph::Cast>(node) ? *node.operands[0].node : node);
}

std::optional<int> wanted_minor_axis(const Node& anchor, int operand) {
  const Value value = anchor.operands[operand];
  if (is_weight(value) || value.rank() == 0 || is<graph::KernelCall>(anchor)) return std::nullopt;
  if (is<graph::Conv, graph::Pool>(anchor)) return 1;
  if (is<graph::Attention>(anchor) && operand == 3) return std::nullopt;
  // Beside a weight, a matmul's second operand plays the part of the first.
  const bool is_swapped = is<graph::MatMul>(anchor) && is_weight(anchor.operands[0]);
  return value.rank() - (is_swapped ? 2 : 1);
}

std::optional<int> operand_axis(const Node& view, int axis) {
  const graph::Type& result = view.results[0];
  if (result.shape[axis] == 1) return std::nullopt;
  Shape at(result.shape.size(), 0);
  at[axis] = Dim::index("i", result.shape[axis]);
  const Shape source = view.op.source(view.operands[0].type(), result, at);
  for (int i = static_cast<int>(source.size()) - 1; i >= 0; --i) {
    if (depends_on(source[i], at[axis])) return i;
  }
  return std::nullopt;
}

std::optional<int> result_axis(const Node& view, int axis) {
  for (int i = view.results[0].rank() - 1; i >= 0; --i) {
    if (operand_axis(view, i) == axis) return i;
  }
  return std::nullopt;
}

kernel::Expr first_element(const Tensor& tensor) {
  const kernel::Type type = {compute_type(tensor.dtype())};
  return is_float(type.dtype) ? kernel::constant(type, tensor.get_float(0))
                              : kernel::integer(type, tensor.get_int(0));
}

}  // namespace lissom::passes::fusion
