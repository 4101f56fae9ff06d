// The attributes that say how a window moves over an image.
#pragma once

#include "graph/ops/reductions.h"
#include "onnx/context.h"

namespace lissom::onnx {

// An attribute with `count` values, none below `least`, which is also their default.
Integers per_axis(Context& cx, std::string_view name, size_t count, int64_t least);

// The sizes of x[batch, channels, ...] or of filters that follow the first two.
Shape spatial_sizes(Value x);

// It reads auto_pad, pads, strides and dilations, but leaves automatic padding to its user.
struct Geometry {
  Geometry(Context& cx, Shape image_size, Shape window_size);

  int axes() const { return static_cast<int>(size.size()); }
  Dim span(int axis) const { return (size[axis] - 1) * window.dilations[axis] + 1; }
  // How many places the window has along an axis.
  Dim places(int axis) const;
  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }
  void share_padding(int axis, const Dim& total);

  Shape image;
  Shape size;
  std::string auto_pad;
  graph::Window window;
};

// Of a window that slides over x, with any automatic padding worked out.
Geometry sliding(Context& cx, Value x, Shape size);

// The spatial sizes of filters, checked against kernel_shape.
Shape filter_size(Context& cx, Value w);

// The pixel, which may be in the padding, that a window reads at each place and for each tap.
Formula tapped_pixels(const graph::Window& window, int axis, Formula place, Formula tap);

// Adds an optional input, which has one element for each channel.
Value add_bias(Context& cx, Value y, int input);

}  // namespace lissom::onnx
