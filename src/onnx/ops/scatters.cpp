// Operators that write updates into a copy of a tensor.
#include "graph/routines.h"
#include "onnx/operators.h"
#include "onnx/ops/indexing.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;

// Of each element and its updates. Integers round down.
Formula scatter_mean(Context& cx, Formula x, const std::vector<Value>& indices, Formula updates) {
  const auto total = [&](const auto& part_of) {
    return cx(scatter(cx.build, part_of(x), indices, part_of(updates), Reducer::Sum));
  };
  const Formula count = total([&](Value value) {
    return broadcast_to(cx.build, scalar(cx.build, DType::U64, 1), value.shape());
  });
  if (is_float(x.dtype())) {
    const Formula sum = total([](Formula value) { return value.to(DType::F64); });
    return (sum / count.to(DType::F64)).to(x.dtype());
  }
  if (!is_integer(x.dtype())) fail("{} has no mean", x.type());
  // The numbers are raised until none is negative, and summed by halves, which cannot overflow.
  constexpr double kHalf = 0x1p32;
  const double raise = is_signed(x.dtype()) ? 0x1p63 : 0;
  const auto raised = [&](Formula value) { return value.to(DType::U64) + raise; };
  const Formula high = total([&](Formula value) { return raised(value) / kHalf; });
  const Formula low = total([&](Formula value) { return raised(value)(Fn::Rem, kHalf); });
  const Formula mean = high / count * kHalf + (high(Fn::Rem, count) * kHalf + low) / count;
  return (mean - raise).to(x.dtype());
}

Value apply_updates(Context& cx, const std::vector<Value>& indices) {
  static const std::map<std::string, std::optional<Reducer>> kReducers = {
      {"none", std::nullopt}, {"add", Reducer::Sum}, {"mul", Reducer::Product},
      {"min", Reducer::Min},  {"max", Reducer::Max},
  };
  const std::string how = cx.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (how == "mean") return scatter_mean(cx, cx.input(0), indices, cx.input(2));
  return scatter(cx.build, cx.input(0), indices, cx.input(2), kReducers.at(how));
}

Results scatter_elements(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  return apply_updates(cx, indices_along(cx, x, cx.input(1), axis));
}

Results scatter_nd(Context& cx) {
  const int64_t most = cx.input(0).rank();
  const Formula indices = cx.input(1);
  return apply_updates(cx, split_coordinates(cx, indices, most));
}

Results tensor_scatter(Context& cx) {
  const Formula cache = cx.input(0);
  const Formula update = cx.input(1);
  const int64_t axis = normalize_axis(cx.integer("axis", -2), cache.rank());
  if (axis == 0) fail("the axis cannot be the batch's");
  if (update.rank() != cache.rank()) fail("cannot update {} with {}", cache.type(), update.type());
  const Dim& room = cache.shape()[axis];
  const Dim& length = update.shape()[axis];
  cx.build.require(less_equal(length, room), "{} positions do not fit a cache of {}",
                   {length, room});

  Shape written(cache.shape().begin(), cache.shape().begin() + axis);
  written.push_back(length);
  std::vector<Value> indices(axis);
  for (int64_t i = 0; i < axis; ++i) indices[i] = own_index(cx, written, i);
  Formula position = own_index(cx, written, axis);
  const bool is_circular = cx.choice("mode", {"linear", "circular"}) == "circular";
  if (cx.has_input(2)) {
    const Value starts = reshape(cx.build, cx.input(2), {written[0]});
    position = position + along_axis(cx.build, starts, 0, position.rank());
    // In a linear cache a negative position is a bad index, and does not count from the end.
    position =
        is_circular ? position(Fn::Rem, room) : position.like(room).where(position < 0, position);
  }
  indices.push_back(position);
  return scatter(cx.build, cache, indices, update, std::nullopt, true);
}

}  // namespace

std::vector<Operator> scatter_operators() {
  return {
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace lissom::onnx
