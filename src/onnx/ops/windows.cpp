// Convolutions and pools.
#include "onnx/ops/windows.h"

#include <algorithm>

#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

using graph::Window;
using kernel::Reducer;

Integers per_axis(Context& cx, std::string_view name, size_t count, int64_t least) {
  auto values = cx.get<Integers>(name, Integers(count, least));
  if (values.size() != count) fail("expected {} {}, got {}", count, name, values);
  if (std::ranges::min(values) < least) fail("{} must be at least {}, got {}", name, least, values);
  return values;
}

// The attributes that all these operators share.
struct Geometry {
  Geometry(Context& cx, Value x, Shape window_size)
      : size(std::move(window_size)),
        auto_pad(cx.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})) {
    if (size.empty() || x.rank() != size.size() + 2) {
      fail("a window of {} does not suit {}", size, x.type());
    }
    image.assign(x.shape().begin() + 2, x.shape().end());
    window.strides = per_axis(cx, "strides", axes(), 1);
    window.dilations = per_axis(cx, "dilations", axes(), 1);
    Integers pads = per_axis(cx, "pads", 2 * axes(), 0);
    if (auto_pad == "VALID") std::ranges::fill(pads, 0);
    window.before.assign(pads.begin(), pads.begin() + axes());
    window.after.assign(pads.begin() + axes(), pads.end());
  }

  int axes() const { return static_cast<int>(size.size()); }
  Dim span(int axis) const { return (size[axis] - 1) * window.dilations[axis] + 1; }
  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }

  void share_padding(int axis, const Dim& total) {
    window.before[axis] = (max(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1)) / 2;
    window.after[axis] = total - window.before[axis];
  }

  Shape image;
  Shape size;
  std::string auto_pad;
  Window window;
};

Geometry sliding(Context& cx, Value x, Shape size) {
  Geometry geometry(cx, x, std::move(size));
  for (int i = 0; geometry.pads_to_same() && i < geometry.axes(); ++i) {
    const Dim last_start_to_end = (geometry.image[i] - 1) % geometry.window.strides[i] + 1;
    geometry.share_padding(i, max(geometry.span(i) - last_start_to_end, 0));
  }
  return geometry;
}

Shape filter_size(Context& cx, Value w) {
  if (w.rank() < 3) fail("expected filters of rank 3 or more, got {}", w.type());
  Shape size(w.shape().begin() + 2, w.shape().end());
  if (cx.has("kernel_shape")) {
    const auto stated = cx.get<Integers>("kernel_shape");
    if (stated.size() != size.size()) fail("kernel_shape {} does not suit {}", stated, w.type());
    for (size_t i = 0; i < size.size(); ++i) {
      cx.build.require(equal(size[i], stated[i]), "kernel_shape says {}, but the filters have {}",
                       {stated[i], size[i]});
    }
  }
  return size;
}

Value add_bias(Context& cx, Value y) {
  if (!cx.has_input(2)) return y;
  return cx(y) + broadcast_to(cx.build, along_axis(cx.build, cx.input(2), 1, y.rank()), y.shape());
}

Results conv(Context& cx) {
  const Formula x = cx.input(0);
  const Formula w = cx.input(1);
  return add_bias(cx, convolve(cx, x, w));
}

// Windows that lie side by side: each pixel makes its own block of the result, by one matmul.
Value spread_into_blocks(Context& cx, Value x, Value w, const Geometry& geometry) {
  const int axes = geometry.axes();
  const Dim filters = w.shape()[1];
  const Value matrix = reshape(cx.build, move_axis(cx.build, w, 1, axes + 1),
                               {w.shape()[0], product(geometry.size) * filters});
  const Value blocks = matmul(cx.build, move_axis(cx.build, x, 1, axes + 1), matrix);

  Shape split(blocks.shape().begin(),
              blocks.shape().end() - 1);  // [batch, image..., size..., filters]
  split.insert(split.end(), geometry.size.begin(), geometry.size.end());
  split.push_back(filters);
  Integers perm = {0, 2 * axes + 1};
  Shape joined = {x.shape()[0], filters};
  for (int i = 0; i < axes; ++i) {
    perm.insert(perm.end(), {1 + i, 1 + axes + i});
    joined.push_back(geometry.image[i] * geometry.size[i]);
  }
  return reshape(cx.build, transpose(cx.build, reshape(cx.build, blocks, split), perm), joined);
}

// Puts stride - 1 zeros after each pixel.
Value insert_zeros(Context& cx, Value x, const Geometry& geometry) {
  Shape split = {x.shape()[0], x.shape()[1]};
  Shape joined = split;
  Shape zeros = {0, 0};
  for (int i = 0; i < geometry.axes(); ++i) {
    split.insert(split.end(), {geometry.image[i], 1});
    zeros.insert(zeros.end(), {0, geometry.window.strides[i] - 1});
    joined.push_back(geometry.image[i] * geometry.window.strides[i]);
  }
  if (joined == x.shape()) return x;
  const Value padded = cx(graph::Pad{Shape(zeros.size(), 0), zeros},
                          {reshape(cx.build, x, split), scalar(cx.build, x.dtype(), 0)});
  return reshape(cx.build, padded, joined);
}

// [channels, filters / groups, ...] to [filters, channels / groups, ...], with each window
// reversed.
Value mirror_filters(Context& cx, Value w, int64_t groups) {
  Shape split = w.shape();
  split[0] = split[0] / groups;
  Shape joined = split;
  joined[0] = split[1] * groups;
  joined[1] = split[0];
  split.insert(split.begin(), groups);
  w = reshape(cx.build, move_axis(cx.build, reshape(cx.build, w, split), 1, 2), joined);
  for (int i = 2; i < w.rank(); ++i) w = slice(cx.build, w, i, joined[i] - 1, joined[i], -1);
  return w;
}

Value convolve_spread_pixels(Context& cx, Value x, Value w, const Geometry& geometry,
                             int64_t groups) {
  const Window& cut = geometry.window;
  Window window{Integers(geometry.axes(), 1), cut.dilations};
  Shape starts;
  Shape sizes;
  for (int i = 0; i < geometry.axes(); ++i) {
    const Dim before = geometry.span(i) - 1 - cut.before[i];
    window.before.push_back(max(before, 0));
    window.after.push_back(max(geometry.span(i) - cut.strides[i] - cut.after[i], 0));
    starts.push_back(window.before[i] - before);
    sizes.push_back((geometry.image[i] - 1) * cut.strides[i] + before + 1 - cut.after[i]);
  }
  Value y = cx(graph::Conv{groups, window},
               {insert_zeros(cx, x, geometry), mirror_filters(cx, w, groups)});
  for (int i = 0; i < geometry.axes(); ++i) y = slice(cx.build, y, i + 2, starts[i], sizes[i]);
  return y;
}

// Here the padding is what is cut from the full result, so a negative amount adds to it.
Geometry transposed_geometry(Context& cx, Value x, Value w) {
  Geometry geometry(cx, x, filter_size(cx, w));
  const Integers extra = per_axis(cx, "output_padding", geometry.axes(), 0);
  auto wanted = cx.get<Integers>("output_shape", Integers());
  if (wanted.size() == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != geometry.axes()) {
    fail("output_shape {} does not suit {}", wanted, x.type());
  }
  for (int i = 0; i < geometry.axes(); ++i) {
    const int64_t stride = geometry.window.strides[i];
    const Dim full = (geometry.image[i] - 1) * stride + geometry.span(i) + extra[i];
    if (!wanted.empty()) {
      geometry.share_padding(i, full - wanted[i]);
    } else if (geometry.pads_to_same()) {
      geometry.share_padding(i, max(full - geometry.image[i] * stride, 0));
    }
    geometry.window.after[i] += -extra[i];
  }
  return geometry;
}

Results conv_transpose(Context& cx) {
  const Formula x = cx.input(0);
  const Formula w = cx.input(1);
  const int64_t groups = cx.integer("group", 1);
  if (groups < 1) fail("group must be positive, got {}", groups);
  const Geometry geometry = transposed_geometry(cx, x, w);
  const Window& window = geometry.window;
  bool side_by_side = groups == 1;
  for (int i = 0; i < geometry.axes(); ++i) {
    side_by_side &= geometry.size[i] == window.strides[i] && window.dilations[i] == 1 &&
                    window.before[i] == 0 && window.after[i] == 0;
  }
  return add_bias(cx, side_by_side ? spread_into_blocks(cx, x, w, geometry)
                                   : convolve_spread_pixels(cx, x, w, geometry, groups));
}

struct Pooling {
  graph::Pool pool;
  Window stated;  // Without the padding that ceil_mode adds.
};

Pooling pooling(Context& cx, Reducer reducer) {
  const auto size = cx.get<Integers>("kernel_shape");
  const Geometry geometry = sliding(cx, cx.input(0), Shape(size.begin(), size.end()));
  Window window = geometry.window;
  const bool rounds_up = cx.flag("ceil_mode") && !geometry.pads_to_same();
  for (int i = 0; rounds_up && i < geometry.axes(); ++i) {
    // A window may hang over the end, but may not start after the last pixel.
    window.after[i] = min(window.after[i] + (window.strides[i] - 1), geometry.span(i) - 1);
  }
  return {{reducer, size, window}, geometry.window};
}

Results max_pool(Context& cx) {
  cx.ignore("storage_order");  // It orders the indices, which are refused.
  return cx(pooling(cx, Reducer::Max).pool, {cx.input(0)});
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

}  // namespace

Formula convolve(Context& cx, Value x, Value w) {
  const Window window = sliding(cx, x, filter_size(cx, w)).window;
  return cx(graph::Conv{cx.integer("group", 1), window}, {x, w});
}

std::vector<Operator> window_operators() {
  return {
      {"AveragePool", average_pool},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"MaxPool", max_pool},
  };
}

}  // namespace lissom::onnx
