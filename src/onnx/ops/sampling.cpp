#include "onnx/ops/sampling.h"

#include "graph/ops/assemble.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

constexpr double kFar = 0x1p40;

}  // namespace

Formula Filter::weight(Formula distance) const {
  const Formula d = distance(Fn::Abs)(Fn::Min, radius);
  if (radius == 1) return d.like(1) - d;
  const Formula near = (d * (cubic_a + 2) - (cubic_a + 3)) * d * d + 1;
  return near.where(d < 1, (d - 1) * (d - 2) * (d - 2) * cubic_a);
}

Formula as_index(Formula whole) {
  return whole.like(-kFar).where(whole(Fn::IsNan), whole.clamp(-kFar, kFar)).to(DType::I64);
}

Formula is_within(Formula index, const Dim& size) { return (index > -1)(Fn::And, index < size); }

Formula never_negative(Formula index, const Dim& size) { return index.where(index > -1, size); }

Taps taps_around(Context& cx, Formula coordinate, const Filter& filter) {
  coordinate = unsqueezed(cx, coordinate.clamp(-kFar, kFar), coordinate.rank());
  const Formula lower = coordinate(Fn::Floor);
  const Formula steps = positions(cx, 2 * filter.radius, 0, 1) - (filter.radius - 1);
  return {as_index(lower) + steps, filter.weight(coordinate - lower - steps.to(lower.dtype()))};
}

Taps zero_outside(const Taps& taps, const Dim& size) {
  return {taps.index.clamp(0, size - 1), taps.weight.where(is_within(taps.index, size), 0)};
}

Formula pick(Context& cx, Value x, const std::vector<Value>& indices) {
  Shape shape;
  for (const Value index : indices) shape = broadcast_shapes(cx.build, shape, index.shape());
  std::vector<Value> operands = {x};
  for (const Value index : indices) operands.push_back(broadcast_to(cx.build, index, shape));
  return cx(graph::Gather{0}, std::move(operands));
}

Formula blend(Context& cx, Formula x, const std::vector<Value>& leading,
              const std::vector<Taps>& taps, kernel::Reducer reducer) {
  const int64_t rank = taps[0].index.rank() - 1;
  const int64_t axes = std::ssize(taps);
  std::vector<Value> indices;
  indices.reserve(leading.size() + axes);
  for (const Value index : leading) indices.push_back(unsqueezed(cx, index, rank, axes));
  Formula weight = x.like(1);
  for (int64_t i = 0; i < axes; ++i) {
    const auto on_own_axis = [&](Value table) {
      return unsqueezed(cx, unsqueezed(cx, table, rank + 1, axes - 1 - i), rank, i);
    };
    indices.push_back(on_own_axis(taps[i].index));
    weight = weight * on_own_axis(taps[i].weight.to(x.dtype()));
  }
  weight = unsqueezed(cx, weight, weight.rank());
  const Formula terms = x.like(0).where(weight(Fn::Equal, 0), pick(cx, x, indices) * weight);
  Shape shape = terms.shape();
  shape.erase(shape.begin() + rank, shape.end() - 1);
  const Value total = reduce(cx.build, reducer, terms, axes_between(rank, rank + axes));
  return cx(reshape(cx.build, total, shape));
}

Formula as_blendable(Formula x) {
  if (is_float(x.dtype())) return x.widened();
  if (is_coded(x.dtype())) fail("cannot interpolate between elements of type {}", x.dtype());
  return x.to(size_of(x.dtype()) < 4 ? DType::F32 : DType::F64);
}

}  // namespace lissom::onnx
