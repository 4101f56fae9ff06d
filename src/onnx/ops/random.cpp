// Operators that draw random numbers.
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

Results dropout(Context& cx) {
  if (cx.has_input(2) && cx.constant(2).get_int(0) != 0) fail("training is not supported");
  cx.ignore("ratio");
  cx.ignore("seed");
  cx.ignore_input(1);
  const Formula x = cx.input(0);
  if (cx.output_count() < 2) return x;
  const Value kept = scalar(cx.build, cx.opset < 10 ? x.dtype() : DType::Bool, 1);
  return std::vector<Value>{x, broadcast_to(cx.build, kept, x.shape())};
}

}  // namespace

std::vector<Operator> random_operators() { return {{"Dropout", dropout}}; }

}  // namespace lissom::onnx
