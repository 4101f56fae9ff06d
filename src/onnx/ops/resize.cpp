// Resize and Upsample, one axis at a time. Coordinates are fractions of integers, so that no
// rounding error can pick the wrong pixel.
#include <cmath>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

// One axis, which is scaled by up / down.
struct Axis {
  int64_t axis;
  Dim from;
  Dim to;
  Dim up;
  Dim down;
};

// Element i of the result lies at (slope * i + offset) / unit in the input, which is above -1.
struct Coordinates {
  Dim slope;
  Dim offset;
  Dim unit;
};

struct Method {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubic_a = 0;
};

// A scale such as 0.7f means 7/10, though it is a little less.
std::pair<int64_t, int64_t> as_fraction(double scale) {
  constexpr int64_t kFinest = int64_t{1} << 24;
  if (!(scale > 0 && scale < kFinest)) fail("the scale {} is out of range", scale);
  const auto nearest = [&](int64_t down) {
    return std::llround(scale * static_cast<double>(down));
  };
  for (int64_t down = 1; down <= 4096; ++down) {
    const double exact = static_cast<double>(nearest(down)) / static_cast<double>(down);
    if (static_cast<float>(exact) == static_cast<float>(scale)) return {nearest(down), down};
  }
  return {nearest(kFinest), kFinest};
}

Coordinates coordinates(Context& cx, const std::string& mode, const Axis& a) {
  const Dim unit = max(2 * a.up, 1);
  Coordinates centres = {2 * a.down, a.down - a.up, unit};
  if (mode == "half_pixel") return centres;
  if (mode == "asymmetric") return {centres.slope, 0, unit};
  if (mode == "tf_half_pixel_for_nn") return {centres.slope, a.down, unit};
  if (mode == "pytorch_half_pixel") return {centres.slope, centres.offset * less(1, a.to), unit};
  const Dim spare = a.from * a.up - a.to * a.down;
  if (mode == "half_pixel_symmetric") return {centres.slope, centres.offset + spare, unit};
  // ONNX's reference aligns the corner of the fractional size, and its other runtimes the whole
  // one.
  cx.build.require(equal(spare, 0), "align_corners needs a scale that takes {} to a whole size",
                   {a.from});
  return {2 * (a.from - 1), 0, 2 * max(a.to - 1, 1)};
}

Value repeat(Context& cx, Value x, int64_t axis, const Dim& times) {
  Shape joined = x.shape();
  joined[axis] *= times;
  Shape split = x.shape();
  split.insert(split.begin() + axis + 1, 1);
  x = reshape(cx.build, x, split);
  split[axis + 1] = times;
  return reshape(cx.build, broadcast_to(cx.build, x, split), joined);
}

bool only_repeats(const Method& method, const Axis& a) {
  if (method.mode != "nearest" || a.down != 1) return false;
  if (method.coordinates == "asymmetric") return method.rounding == "floor";
  return (method.coordinates == "half_pixel" || method.coordinates == "pytorch_half_pixel") &&
         method.rounding.starts_with("round");
}

// What to add to a coordinate's numerator before rounding it down. The unit is even.
Dim rounding_bias(const std::string& rounding, const Dim& unit) {
  if (rounding == "floor") return 0;
  if (rounding == "ceil") return unit - 1;
  return rounding == "round_prefer_ceil" ? unit / 2 : unit / 2 - 1;
}

// The weights of the pixels around a coordinate that lies `t` past the lower neighbour.
std::vector<Formula> tap_weights(const Method& method, Formula t) {
  const Formula u = t.like(1) - t;
  if (method.mode == "linear") return {u, t};
  const double a = method.cubic_a;
  const auto near = [&](Formula d) { return (d * (a + 2) - (a + 3)) * d * d + 1; };
  return {t * u * u * a, near(t), near(u), u * t * t * a};
}

Value resize_axis(Context& cx, Value x, const Method& method, const Axis& a) {
  if (a.up == a.down && method.coordinates != "tf_half_pixel_for_nn") return x;
  if (only_repeats(method, a)) return repeat(cx, x, a.axis, a.up);
  const auto [slope, offset, unit] = coordinates(cx, method.coordinates, a);
  const auto pixels = [&](Formula index) {
    return cx(graph::Gather{a.axis}, {x, index.clamp(0, a.from - 1)});
  };
  // One unit more keeps it positive, so that division rounds down.
  const Formula place = positions(cx, a.to, 0, 1) * slope + (offset + unit);
  if (method.mode == "nearest") {
    return pixels((place + rounding_bias(method.rounding, unit)) / unit - 1);
  }
  const Formula fraction = place(Fn::Rem, unit).to(x.dtype()) / unit;
  const std::vector<Formula> weights = tap_weights(method, fraction);
  const int taps = static_cast<int>(weights.size());
  const Formula after = place / unit;
  const auto term = [&](int i) {
    return pixels(after + (i - taps / 2)) * along_axis(cx.build, weights[i], a.axis, x.rank());
  };
  Formula sum = term(0);
  for (int i = 1; i < taps; ++i) sum = sum + term(i);
  return sum;
}

Value resize_axes(Context& cx, const Method& method, const std::vector<Axis>& axes) {
  const Formula input = cx.input(0);
  const bool blends = method.mode != "nearest";
  if (blends && !is_float(input.dtype())) fail("only nearest resizing is supported for integers");
  Value x = blends ? input.widened() : input;
  for (const Axis& axis : axes) x = resize_axis(cx, x, method, axis);
  return cx(x).to(input.dtype());
}

std::vector<Axis> by_scales(Value x, const Integers& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("expected {} scales, got {}", axes.size(), scales);
  std::vector<Axis> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& from = x.shape()[axes[i]];
    const auto [up, down] = as_fraction(scales[i]);
    result.push_back({axes[i], from, from * up / down, up, down});
  }
  return result;
}

std::vector<Axis> by_sizes(Value x, const Integers& axes, const Shape& sizes) {
  if (sizes.size() != axes.size()) fail("expected {} sizes, got {}", axes.size(), sizes);
  std::vector<Axis> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& from = x.shape()[axes[i]];
    const Dim times = known_factor(from) == 0 ? 0 : known_factor(sizes[i]) / known_factor(from);
    const bool is_whole = times != 0 && from * times == sizes[i];
    result.push_back({axes[i], from, sizes[i], is_whole ? times : sizes[i], is_whole ? 1 : from});
  }
  return result;
}

std::vector<double> scales_in(Context& cx, int input) {
  const Tensor tensor = cx.constant(input);
  std::vector<double> scales(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i) scales[i] = tensor.get_float(i);
  return scales;
}

Results upsample(Context& cx) {
  const Formula x = cx.input(0);
  const Method method{cx.choice("mode", {"nearest", "linear"})};
  const auto scales = cx.has("scales") ? cx.get<std::vector<double>>("scales") : scales_in(cx, 1);
  for (const double scale : scales) {
    // These opsets do not say which way to round.
    if (scale < 1 && method.mode == "nearest") fail("shrinking needs opset 11 or later");
  }
  return resize_axes(cx, method, by_scales(x, axes_between(0, x.rank()), scales));
}

Results resize(Context& cx) {
  if (cx.opset < 11) return upsample(cx);
  const Formula x = cx.input(0);
  const Method method{
      cx.choice("mode", {"nearest", "linear", "cubic"}),
      cx.choice("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn"}),
      cx.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      cx.real("cubic_coeff_a", -0.75)};
  if (cx.flag("antialias")) fail("antialias is not supported");
  if (cx.flag("exclude_outside") && method.mode == "cubic")
    fail("exclude_outside is not supported");
  cx.choice("keep_aspect_ratio_policy", {"stretch"});
  // Only tf_crop_and_resize has a region and an outside.
  cx.ignore("extrapolation_value");
  cx.ignore_input(1);

  const auto given = cx.get<Integers>("axes", axes_between(0, x.rank()));
  const Integers axes = normalize_axes(Shape(given.begin(), given.end()), x.rank());
  const auto is_given = [&](int input) {
    return cx.has_input(input) && cx.input(input).type().count() != 0;
  };
  if (is_given(2) == is_given(3)) fail("expected either scales or sizes");
  return resize_axes(
      cx, method,
      is_given(2) ? by_scales(x, axes, scales_in(cx, 2)) : by_sizes(x, axes, cx.sizes(3)));
}

}  // namespace

std::vector<Operator> resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace lissom::onnx
