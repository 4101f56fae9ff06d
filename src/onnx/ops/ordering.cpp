// Operators that run along an axis, put it in order, or keep some of it.
#include <limits>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/routines.h"
#include "onnx/operators.h"
#include "onnx/ops/axes.h"
#include "onnx/ops/indexing.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;

template <Reducer reducer>
Results cumulative(Context& cx) {
  const Formula x = cx.input(0);
  const Dim axis = checked_axis(cx, cx.size(1), x.rank());
  graph::Scan how = {.reducer = reducer,
                     .axis = 1,
                     .is_exclusive = cx.flag("exclusive"),
                     .is_reversed = cx.flag("reverse")};
  if (axis.is_constant()) {
    how.axis = axis.value();
    return scan(cx.build, x, how);
  }
  const Value lines = reshape(cx.build, x, sizes_around(cx, x.shape(), axis));
  return reshape(cx.build, scan(cx.build, lines, how), x.shape());
}

// In f32, each term of a long line would be lost in the rounding of the logarithm so far.
Results log_cumulative_sum_exp(Context& cx) {
  const Formula x = cx.input(0);
  const graph::Scan how = {.axis = normalize_axis(cx.integer("axis", 0), x.rank()),
                           .of_logarithms = true};
  return cx(how, {x.to(DType::F64)}).to(x.dtype());
}

Results top_k(Context& cx) {
  const Formula x = cx.input(0);
  cx.ignore("sorted");
  const graph::Sort how = {.axis = normalize_axis(cx.integer("axis", -1), x.rank()),
                           .count = cx.opset < 10 ? cx.integer("k") : cx.size(1),
                           .is_descending = cx.flag("largest", true)};
  const Value indices = cx(how, {x.widened()});
  return std::vector<Value>{gather_along(cx, x, indices, how.axis), indices};
}

// The row-major positions at which a condition holds. Only their number goes to the host.
Formula places_where(Context& cx, Value condition) {
  const Dim size = condition.type().count();
  cx.build.require(less_equal(size, std::numeric_limits<int32_t>::max()),
                   "{} elements are too many to select from", {size});
  const Formula holds = cx(reshape(cx.build, condition, {size}));
  const Formula seen = cx(graph::Scan{}, {holds.to(DType::I32)});
  const Value last = slice(cx.build, seen, 0, max(size - 1, 0), min(size, 1));
  const Dim count = cx.sizes_of(reduce(cx.build, Reducer::Sum, last, {0}), 1)[0];
  const Value blank = broadcast_to(cx.build, zero_of(cx, DType::I32), {count});
  const Value numbers = positions(cx, size, 0, 1).to(DType::I32);
  return cx(graph::Scatter{.is_distinct = true}, {blank, (seen - 1).where(holds, -1), numbers})
      .to(DType::I64);
}

Results non_zero(Context& cx) {
  const Formula x = cx.input(0);
  const Formula places = places_where(cx, x(Fn::Equal, zero_of(cx, x.dtype()))(Fn::Not));
  if (x.rank() == 0) return broadcast_to(cx.build, places, {0, places.shape()[0]});
  const Shape strides = row_major_strides(x.shape());
  std::vector<Value> rows;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Formula index = strides[axis] == 1 ? places : places / strides[axis];
    if (axis > 0) index = index(Fn::Rem, x.shape()[axis]);
    rows.push_back(along_axis(cx.build, index, 1, 2));
  }
  return cx(graph::Concat{0}, std::move(rows));
}

Results compress(Context& cx) {
  Value x = cx.input(0);
  if (!cx.has("axis")) x = reshape(cx.build, x, {x.type().count()});
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  const Formula condition = cx.input(1);
  if (condition.rank() != 1 || condition.dtype() != DType::Bool) {
    fail("the condition must be a vector of bools, got {}", condition.type());
  }
  const Dim length = min(condition.shape()[0], x.shape()[axis]);
  return cx(graph::Gather{axis}, {x, places_where(cx, slice(cx.build, condition, 0, 0, length))});
}

}  // namespace

std::vector<Operator> ordering_operators() {
  return {
      {"Compress", compress},
      {"CumProd", cumulative<Reducer::Product>},
      {"CumSum", cumulative<Reducer::Sum>},
      {"LogCumSumExp", log_cumulative_sum_exp},
      {"NonZero", non_zero},
      {"TopK", top_k},
  };
}

}  // namespace lissom::onnx
