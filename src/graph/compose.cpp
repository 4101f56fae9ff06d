#include "graph/compose.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reductions.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::graph {
namespace {

using Fn = kernel::Function;
using kernel::Reducer;

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Whether two sizes that broadcast must be equal, since neither can be 1 unless the other is.
bool cannot_stretch(const Dim& a, const Dim& b) { return equal(a, 1) == equal(b, 1); }

// Of two spellings of one size. The choice does not depend on their order.
Dim simpler(const Dim& a, const Dim& b) {
  const auto rank = [](const Dim& dim) {
    return std::tuple(!dim.is_constant(), !dim.is_symbol(), to_string(dim).size());
  };
  if (rank(a) != rank(b)) return rank(a) < rank(b) ? a : b;
  return compare(a, b) < 0 ? a : b;
}

Dim broadcast_sizes(Builder& build, const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  constexpr std::string_view kMessage = "the sizes {} and {} do not broadcast";
  if (cannot_stretch(a, b)) {
    build.require(equal(a, b), kMessage, {a, b});
    return simpler(a, b);
  }
  build.require(either(equal(a, b), either(equal(a, 1), equal(b, 1))), kMessage, {a, b});
  return broadcast(a, b);
}

Value broadcast_batch(Builder& build, Value matrices, Shape batch) {
  batch.insert(batch.end(), matrices.shape().end() - 2, matrices.shape().end());
  return broadcast_to(build, matrices, batch);
}

}  // namespace

Value scalar(Builder& build, DType dtype, double value) {
  Tensor tensor(dtype, {});
  tensor.set_float(0, value);
  return build(Constant{tensor});
}

Value size_scalar(Builder& build, const Dim& value) { return build(Sizes{.elements = {value}}); }

Value size_vector(Builder& build, Shape values) {
  return build(Sizes{.shape = {std::ssize(values)}, .elements = std::move(values)});
}

Value cast(Builder& build, Value x, DType dtype) {
  return x.dtype() == dtype ? x : build(Cast{dtype}, {x});
}

Value reshape(Builder& build, Value x, Shape shape) {
  return x.shape() == shape ? x : build(Reshape{std::move(shape)}, {x});
}

Value transpose(Builder& build, Value x, std::vector<int64_t> perm) {
  std::vector<int64_t> identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  return perm == identity ? x : build(Transpose{std::move(perm)}, {x});
}

Value move_axis(Builder& build, Value x, int64_t from, int64_t to) {
  std::vector<int64_t> perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return transpose(build, x, std::move(perm));
}

Value slice(Builder& build, Value x, int64_t axis, const Dim& start, const Dim& count,
            int64_t step) {
  const bool is_whole = start == 0 && count == x.shape()[axis] && step == 1;
  return is_whole ? x : build(Slice{axis, start, count, step}, {x});
}

Value along_axis(Builder& build, Value vector, int64_t axis, int rank) {
  if (vector.rank() != 1) fail("expected a vector, got {}", vector.type());
  Shape shape(rank, 1);
  shape[axis] = vector.shape()[0];
  return reshape(build, vector, std::move(shape));
}

Shape broadcast_shapes(Builder& build, const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Shape shape = with_rank(a, rank);
  const Shape other = with_rank(b, rank);
  for (size_t i = 0; i < rank; ++i) shape[i] = broadcast_sizes(build, shape[i], other[i]);
  return shape;
}

Value broadcast_to(Builder& build, Value x, const Shape& shape) {
  if (x.shape().size() > shape.size()) fail("{} does not broadcast to {}", x.type(), shape);
  x = reshape(build, x, with_rank(x.shape(), shape.size()));
  Shape renamed = x.shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (cannot_stretch(renamed[i], shape[i])) renamed[i] = shape[i];
  }
  if (renamed != x.shape()) x = build(MatchCast{std::move(renamed)}, {x});
  return x.shape() == shape ? x : build(Broadcast{shape}, {x});
}

Value map(Builder& build, Fn function, std::vector<Value> operands) {
  Shape shape;
  for (const Value& operand : operands) shape = broadcast_shapes(build, shape, operand.shape());
  for (Value& operand : operands) operand = broadcast_to(build, operand, shape);
  return build(Map{function}, std::move(operands));
}

Value map(Builder& build, Fn function, Value x, double number) {
  return map(build, function, {x, scalar(build, x.dtype(), number)});
}

Value matmul(Builder& build, Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) {
    fail("cannot multiply {} and {} as matrices", a.type(), b.type());
  }
  const bool is_row = a.rank() == 1;
  const bool is_column = b.rank() == 1;
  if (is_row) a = along_axis(build, a, 1, 2);
  if (is_column) b = along_axis(build, b, 0, 2);
  if (b.rank() > 2) {
    const Shape batch = broadcast_shapes(build, Shape(a.shape().begin(), a.shape().end() - 2),
                                         Shape(b.shape().begin(), b.shape().end() - 2));
    a = broadcast_batch(build, a, batch);
    b = broadcast_batch(build, b, batch);
  }
  const Value result = build(MatMul{}, {a, b});
  Shape shape = result.shape();
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return reshape(build, result, std::move(shape));
}

Value reduce(Builder& build, Reducer reducer, Value x, std::vector<int64_t> axes) {
  std::ranges::sort(axes);
  return axes.empty() ? x : build(Reduce{reducer, std::move(axes)}, {x});
}

Value mean(Builder& build, Value x, const std::vector<int64_t>& axes) {
  const DType dtype = compute_type(x.dtype());
  const Value sum = reduce(build, Reducer::Sum, cast(build, x, dtype), axes);
  Dim count = 1;
  for (const int64_t axis : axes) count *= x.shape()[axis];
  const Value divisor = count.is_constant()
                            ? scalar(build, dtype, static_cast<double>(count.value()))
                            : cast(build, size_scalar(build, count), dtype);
  return cast(build, map(build, Fn::Div, {sum, divisor}), x.dtype());
}

Value softmax(Builder& build, Value x, const std::vector<int64_t>& axes) {
  const Value wide = cast(build, x, compute_type(x.dtype()));
  const Value shifted = map(build, Fn::Sub, {wide, reduce(build, Reducer::Max, wide, axes)});
  const Value weights = map(build, Fn::Exp, {shifted});
  const Value total = reduce(build, Reducer::Sum, weights, axes);
  return cast(build, map(build, Fn::Div, {weights, total}), x.dtype());
}

Normalized normalize(Builder& build, Value x, const std::vector<int64_t>& axes, double epsilon) {
  x = cast(build, x, compute_type(x.dtype()));
  const Value centre = mean(build, x, axes);
  const Value deviation = map(build, Fn::Sub, {x, centre});
  const Value variance = mean(build, map(build, Fn::Mul, {deviation, deviation}), axes);
  const Value inverse = map(build, Fn::Rsqrt, {map(build, Fn::Add, variance, epsilon)});
  return {map(build, Fn::Mul, {deviation, inverse}), centre, inverse};
}

}  // namespace lissom::graph
