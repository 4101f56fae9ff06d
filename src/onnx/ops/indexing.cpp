// Operators that pick and join elements.
#include "onnx/ops/indexing.h"

#include <algorithm>
#include <utility>

#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

// Only one unknown rank is decided, since each multiplies the branches. The others must follow.
std::vector<Value> ranked_parts(Context& cx) {
  std::vector<Value> parts(cx.input_count());
  bool has_decided = false;
  int rank = 0;
  for (int i = 0; i < cx.input_count(); ++i) {
    const bool has_rank = cx.any_input(i).type().form.has_rank;
    if (!has_rank && std::exchange(has_decided, true)) continue;
    parts[i] = cx.input(i);
    rank = std::max(rank, parts[i].rank());
  }
  for (int i = 0; i < cx.input_count(); ++i) {
    if (!parts[i]) parts[i] = narrow(cx.build, cx.any_input(i), Shape(rank, kUnknownSize));
  }
  return parts;
}

Results concat(Context& cx) {
  std::vector<Value> parts = ranked_parts(cx);
  if (parts.empty()) fail("input 0 is missing");
  const int64_t axis = normalize_axis(cx.integer("axis"), parts[0].rank());
  // ONNX Runtime lets a part that adds nothing have any other sizes.
  const auto adds_nothing = [&](Value part) {
    return axis < part.rank() && part.shape()[axis] == 0;
  };
  if (!std::ranges::all_of(parts, adds_nothing)) std::erase_if(parts, adds_nothing);
  if (parts.size() == 1) return parts[0];
  return cx(graph::Concat{axis}, std::move(parts));
}

Results gather(Context& cx) {
  const Formula x = cx.input(0);
  return cx(graph::Gather{normalize_axis(cx.integer("axis", 0), x.rank())}, {x, cx.input(1)});
}

Value gather_at(Context& cx, Value x, std::vector<Value> indices) {
  indices.insert(indices.begin(), x);
  return cx(graph::Gather{0}, std::move(indices));
}

Results gather_elements(Context& cx) {
  const Formula x = cx.input(0);
  return gather_along(cx, x, cx.input(1), normalize_axis(cx.integer("axis", 0), x.rank()));
}

Results gather_nd(Context& cx) {
  const Formula x = cx.input(0);
  const Formula given = cx.input(1);
  const int64_t batch_axes = cx.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= std::min(given.rank(), x.rank())) {
    fail("{} and {} cannot have {} batch axes", x.type(), given.type(), batch_axes);
  }
  std::vector<Value> indices = split_coordinates(cx, given, x.rank() - batch_axes);
  const Shape picks = indices[0].shape();
  for (int64_t i = 0; i < batch_axes; ++i) {
    indices.insert(indices.begin() + i, own_index(cx, picks, i));
  }
  return gather_at(cx, x, std::move(indices));
}

Results reverse_sequence(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t time_axis = cx.integer("time_axis", 0);
  const int64_t batch_axis = cx.integer("batch_axis", 1);
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  if (time_axis < 0 || time_axis > 1 || batch_axis != 1 - time_axis) {
    fail("the time and batch axes must be 0 and 1, got {} and {}", time_axis, batch_axis);
  }
  const Shape shape = {x.shape()[0], x.shape()[1]};
  const Value lengths = reshape(cx.build, cx.input(1), {shape[batch_axis]});
  const Formula length = cx(along_axis(cx.build, lengths, batch_axis, 2));
  const Formula time = own_index(cx, shape, time_axis);
  std::vector<Value> indices(2, own_index(cx, shape, batch_axis));
  // A negative length is reported as a bad index, like one that is too long.
  indices[time_axis] =
      time.like(shape[time_axis]).where(length < 0, (length - 1 - time).where(time < length, time));
  return gather_at(cx, x, std::move(indices));
}

// For each element of a matrix of the last two sizes: how far it lies above the main diagonal.
Formula diagonal_numbers(Context& cx, const Shape& shape) {
  return positions(cx, shape.back(), 1, 2) - positions(cx, shape[shape.size() - 2], 0, 2);
}

Results trilu(Context& cx) {
  const Formula x = cx.input(0);
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  const Formula diagonal = diagonal_numbers(cx, x.shape());
  const Formula k = cx.has_input(1) ? cx.as_scalar(cx.any_input(1)) : diagonal.like(0);
  return x.where(cx.flag("upper", true) ? k(Fn::LessEqual, diagonal) : diagonal(Fn::LessEqual, k),
                 zero_of(cx, x.dtype()));
}

Results eye_like(Context& cx) {
  const Formula x = cx.input(0);
  if (x.rank() != 2) fail("expected rank 2, got {}", x.type());
  return diagonal_numbers(cx, x.shape())(Fn::Equal, Dim(cx.integer("k", 0)))
      .to(cx.dtype("dtype", x.dtype()));
}

Results one_hot(Context& cx) {
  Formula index = cx.input(0).to(DType::I64);
  const Dim depth = cx.sizes_of(cx.as_scalar(cx.any_input(1)).to(DType::I64), 1)[0];
  const Value values = reshape(cx.build, cx.input(2), {2});
  const int rank = index.rank() + 1;
  const int64_t axis = normalize_axis(cx.integer("axis", -1), rank);
  if (cx.opset >= 11) index = (index + depth).where(index < 0, index);
  Shape shape = index.shape();
  shape.insert(shape.begin() + axis, 1);
  const Formula is_hot =
      positions(cx, depth, axis, rank)(Fn::Equal, reshape(cx.build, index, shape));
  return cx(slice(cx.build, values, 0, 1, 1)).where(is_hot, slice(cx.build, values, 0, 0, 1));
}

}  // namespace

Formula zero_of(Context& cx, DType dtype) {
  if (dtype == DType::String) return cx(value_of(cx.build, StringTensor{{}, {""}}));
  return cx(graph::Constant{Tensor(dtype, {})});
}

Formula own_index(Context& cx, const Shape& shape, int64_t axis) {
  const int rank = static_cast<int>(shape.size());
  return cx(broadcast_to(cx.build, positions(cx, shape[axis], axis, rank), shape));
}

std::vector<Value> indices_along(Context& cx, Value x, Value indices, int64_t axis) {
  if (indices.rank() != x.rank()) fail("{} cannot index {}", indices.type(), x.type());
  std::vector<Value> all(x.rank(), indices);
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) all[i] = own_index(cx, indices.shape(), i);
  }
  return all;
}

Formula gather_along(Context& cx, Value x, Value indices, int64_t axis) {
  return cx(gather_at(cx, x, indices_along(cx, x, indices, axis)));
}

std::vector<Value> split_coordinates(Context& cx, Value indices, int64_t most) {
  if (indices.rank() == 0 || most < 1) fail("{} cannot index {} axes", indices.type(), most);
  const int64_t depth = cx.decide(indices.shape().back(), 1, most);
  if (depth < 1 || depth > most) fail("{} cannot index {} axes", indices.type(), most);
  const Shape picks(indices.shape().begin(), indices.shape().end() - 1);
  std::vector<Value> coordinates(depth);
  for (int64_t i = 0; i < depth; ++i) {
    coordinates[i] = reshape(cx.build, slice(cx.build, indices, indices.rank() - 1, i, 1), picks);
  }
  return coordinates;
}

std::vector<Operator> indexing_operators() {
  return {
      {"Concat", concat},
      {"EyeLike", eye_like},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Trilu", trilu},
  };
}

}  // namespace lissom::onnx
