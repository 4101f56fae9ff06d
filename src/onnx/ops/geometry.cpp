#include "onnx/ops/geometry.h"

#include <algorithm>

namespace lissom::onnx {

Integers per_axis(Context& cx, std::string_view name, size_t count, int64_t least) {
  auto values = cx.get<Integers>(name, Integers(count, least));
  if (values.size() != count) fail("expected {} {}, got {}", count, name, values);
  if (std::ranges::min(values) < least) fail("{} must be at least {}, got {}", name, least, values);
  return values;
}

Shape spatial_sizes(Value x) {
  if (x.rank() < 3) fail("expected rank 3 or more, got {}", x.type());
  return {x.shape().begin() + 2, x.shape().end()};
}

Geometry::Geometry(Context& cx, Shape image_size, Shape window_size)
    : image(std::move(image_size)),
      size(std::move(window_size)),
      auto_pad(cx.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})) {
  if (size.empty() || image.size() != size.size()) {
    fail("a window of {} does not suit an image of {}", size, image);
  }
  for (const Dim& taps : size) cx.build.require(less(0, taps), "a window cannot be empty", {});
  window.strides = per_axis(cx, "strides", axes(), 1);
  window.dilations = per_axis(cx, "dilations", axes(), 1);
  Integers pads = per_axis(cx, "pads", 2 * axes(), 0);
  if (auto_pad == "VALID") std::ranges::fill(pads, 0);
  window.before.assign(pads.begin(), pads.begin() + axes());
  window.after.assign(pads.begin() + axes(), pads.end());
}

Dim Geometry::places(int axis) const {
  const Dim padded = image[axis] + window.before[axis] + window.after[axis];
  return (padded - span(axis)) / window.strides[axis] + 1;
}

void Geometry::share_padding(int axis, const Dim& total) {
  window.before[axis] = (max(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1)) / 2;
  window.after[axis] = total - window.before[axis];
}

Geometry sliding(Context& cx, Value x, Shape size) {
  Geometry geometry(cx, spatial_sizes(x), std::move(size));
  for (int i = 0; geometry.pads_to_same() && i < geometry.axes(); ++i) {
    const Dim last_start_to_end = (geometry.image[i] - 1) % geometry.window.strides[i] + 1;
    geometry.share_padding(i, max(geometry.span(i) - last_start_to_end, 0));
  }
  return geometry;
}

Shape filter_size(Context& cx, Value w) {
  Shape size = spatial_sizes(w);
  if (!cx.has("kernel_shape")) return size;
  const auto stated = cx.get<Integers>("kernel_shape");
  if (stated.size() != size.size()) fail("kernel_shape {} does not suit {}", stated, w.type());
  for (size_t i = 0; i < size.size(); ++i) {
    cx.build.require(equal(size[i], stated[i]), "kernel_shape says {}, but the filters have {}",
                     {stated[i], size[i]});
  }
  return size;
}

Formula tapped_pixels(const graph::Window& window, int axis, Formula place, Formula tap) {
  return place * Dim(window.strides[axis]) - window.before[axis] +
         tap * Dim(window.dilations[axis]);
}

Value add_bias(Context& cx, Value y, int input) {
  if (!cx.has_input(input)) return y;
  const Value bias = along_axis(cx.build, cx.input(input), 1, y.rank());
  return cx(y) + broadcast_to(cx.build, bias, y.shape());
}

}  // namespace lissom::onnx
