// Operators on tensors whose steps depend on each other, and which the host therefore computes.
#include "graph/ops/assemble.h"
#include "graph/ops/host.h"
#include "graph/ops/sources.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

using graph::Type;

Results non_max_suppression(Context& cx) {
  const Formula boxes = cx.input(0).to(DType::F32);
  const Formula scores = cx.input(1).to(DType::F32);
  std::vector<Value> operands = {boxes, scores};
  for (int i = 2; i < 5; ++i) {
    const auto left_out = [&] { return cx.build(graph::Constant{Tensor(DType::F32, {0})}); };
    operands.push_back(cx.has_input(i) ? cx.any_input(i) : left_out());
  }
  return call_external(cx.build, "non_max_suppression", std::move(operands),
                       {DType::I64, {kUnknownSize, 3}}, {cx.flag("center_point_box") ? 1 : 0});
}

Results unique(Context& cx) {
  Value x = cx.input(0);
  if (!cx.has("axis")) x = reshape(cx.build, x, {x.type().count()});
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  const Type each_unique = {DType::I64, {kUnknownSize}};
  const Type each_item = {DType::I64, {x.shape()[axis]}};
  const graph::External call{
      "unique", {cx.flag("sorted", true) ? 1 : 0}, {}, {each_unique, each_item, each_unique}, true};
  const graph::Node& found = cx.build.add(call, {move_axis(cx.build, x, axis, 0)});
  const Value firsts = settled(cx.build, found.result(0));
  return std::vector<Value>{cx(graph::Gather{axis}, {x, firsts}), firsts, found.result(1),
                            narrow(cx.build, found.result(2), firsts.shape())};
}

Results determinant(Context& cx) {
  const Formula x = cx.input(0);
  if (x.rank() < 2 || !is_float(x.dtype())) fail("expected matrices of floats, got {}", x.type());
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  return call_external(cx.build, "determinant", {x}, {x.dtype(), batch});
}

}  // namespace

std::vector<Operator> serial_operators() {
  return {{"Det", determinant}, {"NonMaxSuppression", non_max_suppression}, {"Unique", unique}};
}

}  // namespace lissom::onnx
