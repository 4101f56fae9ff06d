// Resize and Upsample, one axis at a time. Coordinates are fractions of integers, so that no
// rounding error can pick the wrong pixel.
#include <cmath>

#include "graph/ops/assemble.h"
#include "graph/ops/views.h"
#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/sampling.h"
#include "onnx/ops/scales.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;
using Axis = ScaledAxis;

struct Method {
  std::string mode;
  std::string coordinates = "asymmetric";
  // Before opset 11 it is down when enlarging, and up when shrinking.
  std::string rounding = "by_scale";
  Filter filter = kLinear;
  bool antialias = false;
  bool excludes_outside = false;
};

// Element i of the result lies at (slope * i + offset) / unit in the input, which is above -1.
struct Line {
  Dim slope;
  Dim offset;
  Dim unit;
};

// Where the result's elements lie, in parts of a pixel. They are counted from -1, so that division
// rounds down.
struct Places {
  Formula parts;
  Dim unit;  // It is even.

  Formula next_pixel() const { return parts / unit; }
  Formula fraction(DType dtype) const { return parts(Fn::Rem, unit).to(dtype) / unit; }
};

bool is_given(Context& cx, int input) {
  return cx.has_input(input) && cx.input(input).type().count() != 0;
}

Line line_of(const std::string& mode, const Axis& a) {
  const Dim unit = max(2 * a.up, 1);
  Line centres = {2 * a.down, a.down - a.up, unit};
  if (mode == "half_pixel") return centres;
  if (mode == "asymmetric") return {centres.slope, 0, unit};
  if (mode == "tf_half_pixel_for_nn") return {centres.slope, a.down, unit};
  if (mode == "pytorch_half_pixel") return {centres.slope, centres.offset * less(1, a.to), unit};
  if (mode == "align_corners") return {2 * (a.from - 1), 0, 2 * max(a.to - 1, 1)};
  // The bound always holds. It leaves the products, which may need 64 bits, to the host.
  const Dim spare = max(a.from * a.up - a.to * a.down, -a.down);
  return {centres.slope, centres.offset + spare, unit};
}

bool only_repeats(const Method& method, const Axis& a) {
  if (method.mode != "nearest" || a.down != 1) return false;
  if (method.coordinates == "asymmetric") {
    return method.rounding == "floor" || method.rounding == "by_scale";
  }
  return (method.coordinates == "half_pixel" || method.coordinates == "pytorch_half_pixel") &&
         method.rounding.starts_with("round");
}

// What to add to a place before rounding it down.
Dim rounding_bias(const std::string& rounding, const Axis& a, const Dim& unit) {
  if (rounding == "floor") return 0;
  if (rounding == "ceil") return unit - 1;
  if (rounding == "by_scale") return less(a.up, a.down) * (unit - 1);
  return rounding == "round_prefer_ceil" ? unit / 2 : unit / 2 - 1;
}

Formula pixels_at(Context& cx, Value x, const Axis& a, Formula index) {
  return cx(graph::Gather{a.axis}, {x, index.clamp(0, a.from - 1)});
}

// A sum of two or four terms, which keeps the layout of x and can be fused with what follows.
Value blend_neighbours(Context& cx, Value x, const Filter& filter, const Axis& a,
                       const Places& places) {
  const Formula fraction = places.fraction(x.dtype());
  const Formula next = places.next_pixel();
  const auto term = [&](int step) {
    const Formula weight = filter.radius > 1 ? filter.weight(fraction - (step + 1))
                           : step == 0       ? fraction
                                             : fraction.like(1) - fraction;
    return pixels_at(cx, x, a, next + step) * along_axis(cx.build, weight, a.axis, x.rank());
  };
  Formula sum = term(-filter.radius);
  for (int step = 1 - filter.radius; step < filter.radius; ++step) sum = sum + term(step);
  return sum;
}

// For a filter that is stretched or cut off, and whose weights must be made to add up to 1.
Value blend_normalized(Context& cx, Value x, const Method& method, const Axis& a,
                       const Places& places) {
  const Dim up = method.antialias ? max(a.up, 1) : 1;
  const Dim down = method.antialias ? max(a.down, up) : 1;
  const Dim radius = ceil_div(method.filter.radius * down, up);
  const Formula steps = positions(cx, 2 * radius, 1, 2) - radius;
  const Formula index = unsqueezed(cx, places.next_pixel(), 1) + steps;
  const Formula fraction = unsqueezed(cx, places.fraction(x.dtype()), 1);
  Formula weights = method.filter.weight(((steps + 1).to(x.dtype()) - fraction) * up / down);
  if (method.excludes_outside) weights = weights.where(is_within(index, a.from), 0);
  weights = weights / reduce(cx.build, Reducer::Sum, weights, {1});
  const Formula terms =
      pixels_at(cx, x, a, index) * unsqueezed(cx, weights, 2, x.rank() - 1 - a.axis);
  return fold_axis(cx, Reducer::Sum, terms, a.axis + 1);
}

Value interpolate(Context& cx, Value x, const Method& method, const Axis& a, const Places& places) {
  if (method.mode == "nearest") {
    const Dim bias = rounding_bias(method.rounding, a, places.unit);
    return pixels_at(cx, x, a, (places.parts + bias) / places.unit - 1);
  }
  const bool is_stretched = method.antialias && less(a.up, a.down) != 0;
  const bool is_cut_off = method.excludes_outside && (method.mode == "cubic" || method.antialias);
  return is_stretched || is_cut_off ? blend_normalized(cx, x, method, a, places)
                                    : blend_neighbours(cx, x, method.filter, a, places);
}

Value resize_axis(Context& cx, Value x, const Method& method, const Axis& a) {
  const Dim stays = method.coordinates == "tf_half_pixel_for_nn" ? 0 : equal(a.up, a.down);
  if (stays == 1) return x;
  if (only_repeats(method, a)) return repeated(cx, x, a.axis, a.up);
  const auto resized = [&] {
    const auto [slope, offset, unit] = line_of(method.coordinates, a);
    const Places places = {positions(cx, a.to, 0, 1) * slope + (offset + unit), unit};
    return std::vector{interpolate(cx, x, method, a, places)};
  };
  if (!a.is_read || method.mode == "nearest") return resized()[0];

  // Most such axes turn out to have a scale of 1, and each that is blended costs a pass.
  Shape shape = x.shape();
  shape[a.axis] = a.to;
  const auto unchanged = [&] { return std::vector<Value>{cx(graph::MatchCast{shape}, {x})}; };
  return cx.choose({{stays, unchanged}, {1 - stays, resized}})[0];
}

// The ends of the region along the i-th of the axes: fractions of the way from its first pixel to
// its last.
std::pair<Formula, Formula> region_ends(Context& cx, int64_t i, int64_t axes) {
  const auto end = [&](int64_t last) {
    if (!is_given(cx, 1)) return cx(scalar(cx.build, DType::F64, static_cast<double>(last)));
    const Formula roi = input_of_shape(cx, 1, {2 * axes}).to(DType::F64);
    return cx(slice(cx.build, roi, 0, last * axes + i, 1));
  };
  return {end(0), end(1)};
}

Value crop_axis(Context& cx, Value x, const Method& method, const std::vector<Axis>& axes,
                int64_t i) {
  constexpr int64_t kUnit = 1 << 28;
  const Axis& a = axes[i];
  const int64_t count = std::ssize(axes);
  const std::optional<Tensor> roi = is_given(cx, 1) ? cx.try_constant(1) : std::nullopt;
  const bool is_whole =
      roi && roi->count() == 2 * count && roi->get_float(i) == 0 && roi->get_float(count + i) == 1;
  if (is_whole && a.up == a.down) return x;

  // A single element lies in the middle. In this order, the image's own ends come out exactly.
  const auto [start, end] = region_ends(cx, i, count);
  const Dim steps = max(a.to - 1, 1);
  const Formula taken = positions(cx, a.to, 0, 1).to(DType::F64) + start.like(equal(a.to, 1)) / 2;
  const Formula place = (start * (taken.like(steps) - taken) + end * taken) * (a.from - 1) / steps;
  const Formula inside =
      place.like(0)(Fn::LessEqual, place)(Fn::And, place(Fn::LessEqual, a.from - 1));
  const Formula parts = ((place.where(inside, 0) + 1) * Dim(kUnit))(Fn::Round).to(DType::I64);
  return cx(interpolate(cx, x, method, a, {parts, kUnit}))
      .where(along_axis(cx.build, inside, a.axis, x.rank()), cx.real("extrapolation_value", 0));
}

// The nearest value of a type, which a cubic filter may overshoot.
Formula nearest_of(DType dtype, Formula x) {
  if (!is_integer(dtype)) return x.to(dtype);
  const double end = std::ldexp(1, 8 * size_of(dtype) - (is_signed(dtype) ? 1 : 0));
  const double highest = std::floor(std::nextafter(end, 0));
  return x(Fn::Round).clamp(is_signed(dtype) ? -end : 0, highest).to(dtype);
}

Value resize_axes(Context& cx, const Method& method, const std::vector<Axis>& axes) {
  const Formula input = cx.input(0);
  Value x = method.mode == "nearest" ? input : as_blendable(input);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    x = method.coordinates == "tf_crop_and_resize" ? crop_axis(cx, x, method, axes, i)
                                                   : resize_axis(cx, x, method, axes[i]);
  }
  return x.dtype() == input.dtype() ? x : nearest_of(input.dtype(), cx(x));
}

Results upsample(Context& cx) {
  const Formula x = cx.input(0);
  const Method method{cx.choice("mode", {"nearest", "linear"})};
  const Integers axes = axes_between(0, x.rank());
  return resize_axes(cx, method,
                     cx.has("scales") ? by_scales(x, axes, cx.get<std::vector<double>>("scales"))
                                      : by_scales_input(cx, axes, 1));
}

// Exporters write an empty tensor for the one of the two that they do not use.
bool has_scales(Context& cx) {
  if (!is_given(cx, 2) && !is_given(cx, 3)) fail("expected either scales or sizes");
  if (!is_given(cx, 2) || !is_given(cx, 3)) return is_given(cx, 2);
  const Dim scales = cx.input(2).type().count();
  cx.build.require(equal(min(scales, cx.input(3).type().count()), 0),
                   "expected either scales or sizes, got both", {});
  return cx.decide(less(0, scales), 0, 1) == 1;
}

Results resize(Context& cx) {
  if (cx.opset < 11) return upsample(cx);
  const Formula x = cx.input(0);
  const std::string mode = cx.choice("mode", {"nearest", "linear", "cubic"});
  const Filter cubic = cubic_filter(cx.real("cubic_coeff_a", -0.75));
  const Method method{
      mode,
      cx.choice("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      cx.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      mode == "cubic" ? cubic : kLinear,
      cx.flag("antialias"),
      cx.flag("exclude_outside")};
  const std::string aspect =
      cx.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  // Only tf_crop_and_resize has a region and an outside.
  cx.ignore("extrapolation_value");
  cx.ignore_input(1);

  const auto given = cx.get<Integers>("axes", axes_between(0, x.rank()));
  const Integers axes = normalize_axes(Shape(given.begin(), given.end()), x.rank());
  if (has_scales(cx)) return resize_axes(cx, method, by_scales_input(cx, axes, 2));
  std::vector<Axis> scaled = by_sizes_input(cx, axes, 3);
  if (aspect != "stretch") keep_aspect_ratio(scaled, aspect == "not_larger");
  return resize_axes(cx, method, scaled);
}

}  // namespace

std::vector<Operator> resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace lissom::onnx
