// Pools, and the operators that put windows back into an image.
#include "graph/ops/assemble.h"
#include "graph/routines.h"
#include "onnx/operators.h"
#include "onnx/ops/geometry.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/sampling.h"

namespace lissom::onnx {
namespace {

using graph::Window;
using kernel::Reducer;

struct Pooling {
  graph::Pool pool;
  Window stated;  // Without the padding that ceil_mode adds.
};

Pooling pooling(Context& cx, Reducer reducer) {
  const auto size = cx.get<Integers>("kernel_shape");
  const Geometry geometry = sliding(cx, cx.input(0), Shape(size.begin(), size.end()));
  Window window = geometry.window;
  // With any automatic padding, the specification's sizes are the same in both modes.
  const bool rounds_up =
      cx.flag("ceil_mode") && !geometry.pads_to_same() && geometry.auto_pad != "VALID";
  for (int i = 0; rounds_up && i < geometry.axes(); ++i) {
    // A window may hang over the end, but may not start after the last pixel.
    window.after[i] = min(window.after[i] + (window.strides[i] - 1), geometry.span(i) - 1);
  }
  return {{reducer, size, window}, geometry.window};
}

// For each window, the first pixel that holds its maximum, counted in row-major order.
Formula first_maxima(Context& cx, Formula x, Formula maxima, const graph::Pool& pool) {
  const Shape image = spatial_sizes(x);
  const int axes = static_cast<int>(image.size());
  Shape picks = spatial_sizes(maxima);
  picks.insert(picks.end(), pool.size.begin(), pool.size.end());
  std::vector<Value> operands = {x};
  Formula position = cx(scalar(cx.build, DType::I64, 0));
  Formula inside = cx(scalar(cx.build, DType::Bool, 1));
  for (int i = 0; i < axes; ++i) {
    const Formula pixel = tapped_pixels(pool.window, i, positions(cx, picks[i], i, 2 * axes),
                                        positions(cx, pool.size[i], axes + i, 2 * axes));
    operands.push_back(broadcast_to(cx.build, pixel.clamp(0, image[i] - 1), picks));
    position = position * image[i] + pixel;
    inside = inside(Fn::And, is_within(pixel, image[i]));
  }
  const Formula pixels = cx(graph::Gather{2}, std::move(operands));
  Formula is_maximum = pixels(Fn::Equal, unsqueezed(cx, maxima, x.rank(), axes));
  if (is_float(x.dtype())) is_maximum = is_maximum(Fn::Or, pixels(Fn::IsNan));
  const Formula candidates = position.where(is_maximum(Fn::And, inside), product(image) - 1);
  const Value first =
      reduce(cx.build, Reducer::Min, candidates, axes_between(x.rank(), x.rank() + axes));
  return cx(reshape(cx.build, first, maxima.shape()));
}

Formula as_column_major(Formula position, const Shape& image) {
  Formula reversed = position.like(0);
  for (const Dim& size : Shape(image.rbegin(), image.rend())) {
    reversed = reversed * size + position(Fn::Rem, size);
    position = position / size;
  }
  return reversed;
}

Results max_pool(Context& cx) {
  const Formula x = cx.input(0);
  const bool is_column_major = cx.flag("storage_order");
  const graph::Pool pool = pooling(cx, Reducer::Max).pool;
  const Formula maxima = cx(pool, {x});
  if (!cx.has_output(1)) return maxima;

  const Shape image = spatial_sizes(x);
  Formula pixel = first_maxima(cx, x, maxima, pool);
  if (is_column_major) pixel = as_column_major(pixel, image);
  const Formula plane = positions(cx, x.shape()[0], 0, x.rank()) * x.shape()[1] +
                        positions(cx, x.shape()[1], 1, x.rank());
  return std::vector<Value>{maxima, plane * product(image) + pixel};
}

Shape unpooled_shape(Context& cx, Value x) {
  const auto size = cx.get<Integers>("kernel_shape");
  const Geometry geometry(cx, spatial_sizes(x), Shape(size.begin(), size.end()));
  if (cx.has_input(2)) return cx.sizes(2, x.rank());
  const Window& window = geometry.window;
  Shape shape = {x.shape()[0], x.shape()[1]};
  for (int i = 0; i < geometry.axes(); ++i) {
    const Dim padded = (geometry.image[i] - 1) * window.strides[i] + geometry.span(i);
    shape.push_back(padded - window.before[i] - window.after[i]);
  }
  return shape;
}

Results max_unpool(Context& cx) {
  const Formula x = cx.input(0);
  const Shape shape = unpooled_shape(cx, x);
  const Value places = never_negative(input_of_shape(cx, 1, x.shape()), product(shape));
  const Value flat = scatter(cx.build, filled(cx, x.dtype(), {product(shape)}), {places}, x);
  return reshape(cx.build, flat, shape);
}

Results average_pool(Context& cx) {
  const Formula x = cx.input(0).widened();
  auto [pool, stated] = pooling(cx, Reducer::Sum);
  const Formula sums = cx(pool, {x});

  // The divisor is the same pool over ones, which cover the padding too if that counts.
  const bool counts_padding = cx.flag("count_include_pad");
  Shape ones = {1, 1};
  bool always_full = true;
  Dim full = 1;
  for (size_t i = 0; i < pool.size.size(); ++i) {
    ones.push_back(x.shape()[i + 2]);
    if (counts_padding) {
      const Dim after = min(stated.after[i], pool.window.after[i]);
      ones.back() += stated.before[i] + after;
      pool.window.before[i] = 0;
      pool.window.after[i] += -after;
    }
    always_full &= pool.window.before[i] == 0 && pool.window.after[i] == 0;
    full *= pool.size[i];
  }
  const Formula count = always_full ? x.like(static_cast<double>(full.value()))
                                    : cx(pool, {broadcast_to(cx.build, x.like(1), ones)});
  return (sums / count).to(cx.input(0).dtype());
}

// The p-norm of the input, given a way to add up its powers.
Value lp_norm(Context& cx, const std::function<Value(Value powers)>& add_up) {
  const Formula x = cx.input(0).widened()(Fn::Abs);
  const auto p = static_cast<double>(cx.integer("p", 2));
  if (p < 1) fail("p must be positive, got {}", p);
  const Formula norm = p == 1   ? cx(add_up(x))
                       : p == 2 ? cx(add_up(x * x))(Fn::Sqrt)
                                : cx(add_up(x(Fn::Pow, p)))(Fn::Pow, 1 / p);
  return norm.to(cx.input(0).dtype());
}

Results lp_pool(Context& cx) {
  return lp_norm(cx, [&](Value powers) { return cx(pooling(cx, Reducer::Sum).pool, {powers}); });
}

Results global_lp_pool(Context& cx) {
  return lp_norm(cx, [&](Value powers) {
    return reduce(cx.build, Reducer::Sum, powers, axes_between(2, powers.rank()));
  });
}

Results local_response_normalization(Context& cx) {
  const Formula x = cx.input(0).widened();
  const int64_t size = positive(cx, "size");
  if (x.rank() < 2) fail("expected rank 2 or more, got {}", x.type());
  const Shape columns = {x.shape()[0], 1, x.shape()[1], product(std::span(x.shape()).subspan(2))};
  const graph::Pool over_channels = {
      Reducer::Sum, {size, 1}, {{1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}}};
  const Formula sums =
      cx(reshape(cx.build, cx(over_channels, {reshape(cx.build, x * x, columns)}), x.shape()));
  const Formula base =
      sums * (cx.real("alpha", 1e-4) / static_cast<double>(size)) + cx.real("bias", 1);
  // Nearly all networks have the default exponent, and roots are far cheaper than a power.
  const double beta = cx.real("beta", 0.75);
  const Formula root = base(Fn::Sqrt);
  return (x / (beta == 0.75 ? root * root(Fn::Sqrt) : base(Fn::Pow, beta))).to(cx.input(0).dtype());
}

// Turns two axes of x, a window's taps and its places, into one of pixels. Each pixel is the sum of
// the taps that fall on it.
Formula overlap_windows(Context& cx, Formula x, const Geometry& geometry, int i) {
  const int64_t axis = 2 + 2 * i;
  const Dim stride = geometry.window.strides[i];
  const Dim dilation = geometry.window.dilations[i];
  const Dim step = dilation == 1 ? stride : 1;  // The taps between cannot fall on the same pixel.
  const Formula pixel = positions(cx, geometry.image[i], 0, 2) + geometry.window.before[i];
  const Formula tap =
      positions(cx, ceil_div(geometry.size[i], step), 1, 2) * step + pixel(Fn::Rem, step);
  const Formula start = pixel - tap * dilation;
  const Formula place = start / stride;
  const Formula falls = start(Fn::Rem, stride)(Fn::Equal, 0)(Fn::And, tap < geometry.size[i])(
      Fn::And, is_within(place, x.shape()[axis + 1]));
  const Formula terms = cx(graph::Gather{axis}, {x, tap.where(falls, 0), place.where(falls, 0)});
  const Formula kept = terms.where(unsqueezed(cx, falls, 2, x.rank() - axis - 2), 0);
  return fold_axis(cx, Reducer::Sum, kept, axis + 1);
}

Results col2im(Context& cx) {
  const Formula x = input_of_rank(cx, 0, 3).widened();
  const Shape image = cx.sizes(1);
  const Geometry geometry(cx, image, cx.sizes(2, std::ssize(image)));
  const int axes = geometry.axes();
  const Dim taps = product(geometry.size);
  Shape places;
  Integers perm = {0, 1};
  for (int i = 0; i < axes; ++i) {
    places.push_back(geometry.places(i));
    perm.insert(perm.end(), {2 + i, 2 + axes + i});
  }
  cx.build.require(equal(x.shape()[1] % taps, 0), "{} rows do not divide into blocks of {}",
                   {x.shape()[1], taps});
  cx.build.require(equal(x.shape()[2], product(places)), "the image has {} blocks, not {}",
                   {product(places), x.shape()[2]});
  Shape split = {x.shape()[0], x.shape()[1] / taps};
  split.insert(split.end(), geometry.size.begin(), geometry.size.end());
  split.insert(split.end(), places.begin(), places.end());
  Formula y = cx(transpose(cx.build, reshape(cx.build, x, split), perm));
  for (int i = axes - 1; i >= 0; --i) y = overlap_windows(cx, y, geometry, i);
  return y.to(cx.input(0).dtype());
}

}  // namespace

std::vector<Operator> pool_operators() {
  return {
      {"AveragePool", average_pool},
      {"Col2Im", col2im},
      {"GlobalLpPool", global_lp_pool},
      {"LRN", local_response_normalization},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace lissom::onnx
