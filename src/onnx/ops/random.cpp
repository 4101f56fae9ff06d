// Operators that draw random numbers. The host gives a key for each tensor, and each element is a
// hash of that key and its position (SplitMix64), so every device and schedule draws the same.
#include <cmath>
#include <numbers>

#include "graph/ops/host.h"
#include "graph/ops/sources.h"
#include "onnx/operators.h"
#include "onnx/ops/conversions.h"

namespace lissom::onnx {
namespace {

// The name of the node's sequence of keys, unless it has no seed.
std::vector<std::string> stream_of(Context& cx) {
  const Node& node = cx.node();
  const std::string& name = node.name.empty() && cx.has_output(0) ? node.outputs[0] : node.name;
  if (cx.has("seed") && node.op_type == "Dropout") return {str("{} {}", cx.integer("seed"), name)};
  if (cx.has("seed")) return {str("{} {}", cx.real("seed", 0), name)};
  if (cx.seed) return {str("{} {}", *cx.seed, name)};
  return {};
}

// 64 random bits for each element.
Formula draw(Context& cx, const Shape& shape) {
  const auto number = [&](uint64_t bits) { return integer_scalar(cx, DType::U64, bits); };
  const auto stirred = [](Formula x, int by) { return x(Fn::Xor, x(Fn::ShiftRight, by)); };
  const Value key = cx.build(graph::External{"next_draw", {}, stream_of(cx), {{DType::U64}}});
  const Formula position = cx(reshape(cx.build, cx(graph::Iota{product(shape)}), shape));
  const Formula state = position.to(DType::U64) * number(0x9e3779b97f4a7c15) + key;
  return stirred(
      stirred(stirred(state, 30) * number(0xbf58476d1ce4e5b9), 27) * number(0x94d049bb133111eb),
      31);
}

// The highest bits as a number in [0, 1) that the type holds exactly, in its compute_type().
Formula fraction(Formula bits, DType dtype) {
  const int digits = dtype == DType::F64   ? 53
                     : dtype == DType::F32 ? 24
                     : dtype == DType::F16 ? 11
                                           : 8;
  const Formula whole = bits(Fn::ShiftRight, 64 - digits).to(digits > 31 ? DType::I64 : DType::I32);
  return whole.to(compute_type(dtype)) * std::ldexp(1, -digits);
}

// Of the exponential distribution with mean 1, from a fraction.
Formula exponential(Formula fraction) { return -(-fraction)(Fn::Log1p); }

DType float_type(DType dtype) {
  if (!is_float(dtype)) fail("expected floats, got {}", dtype);
  return dtype;
}

Formula uniform(Context& cx, const Shape& shape, DType dtype) {
  const double low = cx.real("low", 0);
  return (fraction(draw(cx, shape), dtype) * (cx.real("high", 1) - low) + low).to(dtype);
}

// By the Box-Muller transform.
Formula normal(Context& cx, const Shape& shape, DType dtype) {
  const DType wide = compute_type(dtype);
  const Formula bits = draw(cx, shape);
  const Formula other = wide == DType::F64 ? draw(cx, shape) : bits(Fn::ShiftLeft, 32);
  const Formula radius = (exponential(fraction(bits, wide)) * 2)(Fn::Sqrt);
  const Formula x = radius * (fraction(other, wide) * (2 * std::numbers::pi))(Fn::Cos);
  return (x * cx.real("scale", 1) + cx.real("mean", 0)).to(dtype);
}

using Distribution = Formula (*)(Context& cx, const Shape& shape, DType dtype);

template <Distribution distribution>
Results of_shape(Context& cx) {
  const auto sizes = cx.get<Integers>("shape");
  for (const int64_t size : sizes) {
    if (size < 0) fail("the shape {} has a negative size", sizes);
  }
  return distribution(cx, {sizes.begin(), sizes.end()}, float_type(cx.dtype("dtype", DType::F32)));
}

template <Distribution distribution>
Results like_input(Context& cx) {
  const Formula x = cx.input(0);
  return distribution(cx, x.shape(), float_type(cx.dtype("dtype", x.dtype())));
}

Results bernoulli(Context& cx) {
  const Formula x = cx.input(0);
  const DType wide = compute_type(float_type(x.dtype()));
  return (fraction(draw(cx, x.shape()), wide) < x.to(wide)).to(cx.dtype("dtype", x.dtype()));
}

// Each class waits for an exponential time at the rate of its probability, and the first one wins.
Results multinomial(Context& cx) {
  const Formula given = cx.input(0);
  if (given.rank() != 2 || !is_float(given.dtype())) {
    fail("expected a matrix of floats, got {}", given.type());
  }
  const int64_t samples = cx.integer("sample_size", 1);
  if (samples < 0) fail("sample_size cannot be {}", samples);
  const DType to = cx.dtype("dtype", DType::I32);
  if (to != DType::I32 && to != DType::I64) fail("classes must be i32 or i64, got {}", to);
  const Dim& batch = given.shape()[0];
  const Dim& classes = given.shape()[1];
  cx.build.require(less(0, classes), "there are {} classes to choose from", {classes});

  const Formula logits = cx(reshape(cx.build, given, {batch, 1, classes})).widened();
  const Formula top = cx(reduce(cx.build, kernel::Reducer::Max, logits, {2}));
  // Never 0, which an impossible class would turn into a NaN.
  const Formula wait =
      exponential(fraction(draw(cx, {batch, samples, classes}), DType::F32)) + 0x1p-26;
  const Formula time = (wait * (top - logits).to(DType::F32)(Fn::Exp))(Fn::Abs);
  // Positive floats are in the order of their bits, so one minimum finds the time and its class.
  const Formula entry = bitcast(cx, time, DType::I32).to(DType::I64)(Fn::ShiftLeft, 32) +
                        positions(cx, classes, 2, 3);
  const Formula first = cx(reduce(cx.build, kernel::Reducer::Min, entry, {2}));
  return reshape(cx.build, first(Fn::And, UINT32_MAX).to(to), {batch, samples});
}

bool may_train(Context& cx) {
  if (!cx.has_input(2)) return false;
  const std::optional<Tensor> mode = cx.try_constant(2);
  return !mode || mode->count() != 1 || mode->get_int(0) != 0;
}

// The share of the elements to drop, which is none unless the model is training.
Formula dropped_share(Context& cx) {
  const Formula given = cx.has_input(1) ? convert(cx, cx.as_scalar(cx.any_input(1)), DType::F32)
                                        : cx(scalar(cx.build, DType::F32, 0.5));
  const Formula ratio = given.where(cx.as_scalar(cx.any_input(2)), 0);
  const Dim is_valid = cx.sizes_of(ratio.like(0)(Fn::LessEqual, ratio)(Fn::And, ratio < 1), 1)[0];
  cx.build.require(is_valid, "the ratio must lie in [0, 1)", {});
  return ratio;
}

Results dropout(Context& cx) {
  cx.ignore("ratio");
  cx.ignore("seed");
  cx.ignore_input(1);
  const Formula x = cx.input(0);
  if (!may_train(cx)) {
    if (cx.output_count() < 2) return x;
    const Value kept = scalar(cx.build, cx.opset < 10 ? x.dtype() : DType::Bool, 1);
    return std::vector<Value>{x, broadcast_to(cx.build, kept, x.shape())};
  }
  const Formula ratio = dropped_share(cx);
  const Formula kept = ratio(Fn::LessEqual, fraction(draw(cx, x.shape()), DType::F32));
  const Formula wide = decoded(cx, x).widened();
  const Formula one = wide.like(1);
  const Formula factor = (one / (one - ratio.to(wide.dtype()))).where(kept, 0);
  return std::vector<Value>{convert(cx, wide * factor, x.dtype()), kept};
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Bernoulli", bernoulli, true},
      {"Dropout", dropout, true},
      {"Multinomial", multinomial},
      {"RandomNormal", of_shape<normal>},
      {"RandomNormalLike", like_input<normal>, true},
      {"RandomUniform", of_shape<uniform>},
      {"RandomUniformLike", like_input<uniform>, true},
  };
}

}  // namespace lissom::onnx
