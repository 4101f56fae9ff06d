// Convolutions: plain, transposed and deformable.
#include "onnx/ops/windows.h"

#include <algorithm>

#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/views.h"
#include "onnx/operators.h"
#include "onnx/ops/axes.h"
#include "onnx/ops/geometry.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/sampling.h"

namespace lissom::onnx {
namespace {

using graph::Window;

Results conv(Context& cx) {
  const Formula x = cx.input(0);
  const Formula w = cx.input(1);
  return add_bias(cx, convolve(cx, x, w), 2);
}

// Here the padding is what is cut from the full result, so a negative amount adds to it.
Geometry transposed_geometry(Context& cx, Value x, Value w) {
  Geometry geometry(cx, spatial_sizes(x), filter_size(cx, w));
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

// Lengthens each axis by so many zeros.
Formula append_zeros(Context& cx, Value x, const Shape& counts) {
  const Shape none(counts.size(), 0);
  if (counts == none) return cx(x);
  return cx(graph::Pad{none, counts}, {x, scalar(cx.build, x.dtype(), 0)});
}

// Puts step - 1 zeros after each element along the spatial axes.
Value insert_zeros(Context& cx, Value x, const Integers& steps) {
  Shape split = {x.shape()[0], x.shape()[1]};
  Shape joined = split;
  Shape zeros = {0, 0};
  for (size_t i = 0; i < steps.size(); ++i) {
    split.insert(split.end(), {x.shape()[i + 2], 1});
    zeros.insert(zeros.end(), {0, steps[i] - 1});
    joined.push_back(x.shape()[i + 2] * steps[i]);
  }
  if (joined == x.shape()) return x;
  return reshape(cx.build, append_zeros(cx, reshape(cx.build, x, split), zeros), joined);
}

// With a stride of s, the result's pixels s * i + p, for one phase p, see only the taps s * t + p.
// So each phase is a plain convolution, and none of them multiplies the gaps between pixels.
struct Phases {
  Integers counts;
  Shape taps;
  Window window;
  Shape starts;  // Of what is kept, once the phases are interleaved.
};

Phases phases_of(const Geometry& geometry, bool is_spread_already) {
  const Window& cut = geometry.window;
  Phases phases;
  for (int i = 0; i < geometry.axes(); ++i) {
    const int64_t count = is_spread_already ? 1 : cut.strides[i];
    const int64_t dilation = count == 1 ? cut.dilations[i] : 1;
    const Dim taps = count == 1 ? geometry.size[i] : ceil_div(geometry.span(i), count);
    const Dim reach = (taps - 1) * dilation;
    const Dim before = max(reach - cut.before[i] / count, 0);
    const Dim past_last_pixel = geometry.span(i) - cut.after[i] - cut.strides[i] / count;
    phases.counts.push_back(count);
    phases.taps.push_back(taps);
    phases.window.strides.push_back(1);
    phases.window.dilations.push_back(dilation);
    phases.window.before.push_back(before);
    phases.window.after.push_back(max(past_last_pixel / count, 0));
    phases.starts.push_back(cut.before[i] - (reach - before) * count);
  }
  return phases;
}

// Gives the filters count * taps elements along each axis. Only a single phase keeps its dilation.
Value fill_phases(Context& cx, Value w, const Geometry& geometry, const Phases& phases) {
  Integers steps = geometry.window.dilations;
  for (int i = 0; i < geometry.axes(); ++i) steps[i] /= phases.window.dilations[i];
  w = insert_zeros(cx, w, steps);
  Shape missing = {0, 0};
  for (int i = 0; i < geometry.axes(); ++i) {
    if (steps[i] > 1) w = slice(cx.build, w, i + 2, 0, geometry.span(i));
    missing.push_back(phases.taps[i] * phases.counts[i] - w.shape()[i + 2]);
  }
  return append_zeros(cx, w, missing);
}

// [channels, filters / groups, ...] to [groups * phases * filters / groups, channels / groups,
// taps...], with the taps reversed.
Value phase_filters(Context& cx, Value w, const Phases& phases, int64_t groups) {
  const int64_t axes = std::ssize(phases.taps);
  Shape split = {groups, w.shape()[0] / groups, w.shape()[1]};
  Shape joined = {groups * w.shape()[1], split[1]};
  Integers perm = {0, 2, 1};
  for (int64_t i = 0; i < axes; ++i) {
    split.insert(split.end(), {phases.taps[i], phases.counts[i]});
    perm.insert(perm.begin() + 1 + i, 4 + 2 * i);
    perm.push_back(3 + 2 * i);
    joined[0] *= phases.counts[i];
    joined.push_back(phases.taps[i]);
  }
  w = reshape(cx.build, transpose(cx.build, reshape(cx.build, w, split), perm), joined);
  for (int i = 2; i < w.rank(); ++i) w = slice(cx.build, w, i, joined[i] - 1, joined[i], -1);
  return w;
}

Value interleave(Context& cx, Value y, const Phases& phases, int64_t groups, const Dim& filters) {
  const int64_t axes = std::ssize(phases.taps);
  Shape split = {y.shape()[0], groups, filters};  // [batch, groups, phases..., filters, pixels...]
  Shape joined = {y.shape()[0], groups * filters};
  Integers perm = {0, 1, 2 + axes};
  for (int64_t i = 0; i < axes; ++i) {
    split.insert(split.begin() + 2 + i, phases.counts[i]);
    split.push_back(y.shape()[i + 2]);
    perm.insert(perm.end(), {3 + axes + i, 2 + i});
    joined.push_back(y.shape()[i + 2] * phases.counts[i]);
  }
  if (joined == y.shape()) return y;
  return reshape(cx.build, transpose(cx.build, reshape(cx.build, y, split), perm), joined);
}

// With filters of symbolic size, the result's strides would have dozens of terms, on which LLVM
// spends minutes.
Value convolve_phases(Context& cx, Value x, Value w, const Phases& phases, int64_t groups) {
  const graph::Conv conv = {groups, phases.window};
  if (all_constant(phases.taps)) return cx(conv, {x, w});
  Shape shape = {x.shape()[0], w.shape()[0]};
  for (size_t i = 0; i < phases.taps.size(); ++i) {
    const Dim padded = x.shape()[i + 2] + conv.window.before[i] + conv.window.after[i];
    shape.push_back(named(cx, {padded - (phases.taps[i] - 1) * conv.window.dilations[i]})[0]);
  }
  return cx(graph::MatchCast{shape}, {cx(conv, {x, w})});
}

Results conv_transpose(Context& cx) {
  Value x = cx.input(0);
  const Formula w = cx.input(1);
  const int64_t groups = positive(cx, "group", 1);
  const Geometry geometry = transposed_geometry(cx, x, w);
  const Window& cut = geometry.window;
  const Dim& filters = w.shape()[1];
  cx.build.require(equal(w.shape()[0] % groups, 0), "{} channels do not divide into {} groups",
                   {w.shape()[0], groups});

  // One filter for each channel has a template of its own, which is worth multiplying zeros for.
  const bool is_depthwise = groups > 1 && w.shape()[0] == groups && filters == 1;
  if (is_depthwise) x = insert_zeros(cx, x, cut.strides);
  const Phases phases = phases_of(geometry, is_depthwise);
  const Value mirrored = phase_filters(cx, fill_phases(cx, w, geometry, phases), phases, groups);
  Value y =
      interleave(cx, convolve_phases(cx, x, mirrored, phases, groups), phases, groups, filters);
  for (int i = 0; i < geometry.axes(); ++i) {
    const Dim full = (geometry.image[i] - 1) * cut.strides[i] + geometry.span(i);
    y = slice(cx.build, y, i + 2, phases.starts[i], full - cut.before[i] - cut.after[i]);
  }
  return add_bias(cx, y, 2);
}

// The index along one axis of each element of a shape, as a vector.
Formula flat_positions(Context& cx, const Shape& shape, int axis) {
  const Dim inner = product(std::span(shape).subspan(axis + 1));
  return (positions(cx, product(shape), 0, 1) / inner)(Fn::Rem, shape[axis]);
}

// [batch, groups * taps * parts, places...] to [batch, places, taps, groups, parts].
Formula for_each_tap(Context& cx, int input, const Shape& places, const Shape& wanted) {
  Shape given = {wanted[0], product(std::span(wanted).subspan(2))};
  given.insert(given.end(), places.begin(), places.end());
  const Value split = reshape(cx.build, input_of_shape(cx, input, given),
                              {wanted[0], wanted[3], wanted[2], wanted[4], wanted[1]});
  return cx(transpose(cx.build, split, {0, 4, 2, 1, 3})).widened();
}

// What each tap of each window reads: [batch, places, taps, channels].
Value deformed_windows(Context& cx, Value x, const Geometry& geometry, const Shape& places) {
  const int axes = geometry.axes();
  const int64_t groups = positive(cx, "offset_group", 1);
  const Shape picks = {x.shape()[0], product(places), product(geometry.size), groups};
  const auto with_parts = [&](int64_t parts) {
    return Shape{picks[0], picks[1], picks[2], picks[3], parts};
  };
  const Formula offsets = for_each_tap(cx, 2, places, with_parts(axes));
  std::vector<Taps> taps;
  for (int i = 0; i < axes; ++i) {
    const Formula pixel = tapped_pixels(
        geometry.window, i, cx(along_axis(cx.build, flat_positions(cx, places, i), 1, 4)),
        cx(along_axis(cx.build, flat_positions(cx, geometry.size, i), 2, 4)));
    const Formula offset = item(cx, offsets, 4, i);
    const Taps around = taps_around(cx, pixel.to(offset.dtype()) + offset, kLinear);
    taps.push_back(zero_outside(around, geometry.image[i]));
  }

  Shape split = x.shape();
  split[1] = split[1] / groups;
  split.insert(split.begin() + 1, groups);
  const Value pixels = move_axis(cx.build, reshape(cx.build, x, split), 2, axes + 2);
  Formula values = blend(cx, cx(pixels).widened(),
                         {positions(cx, picks[0], 0, 4), positions(cx, groups, 3, 4)}, taps);
  if (cx.has_input(4)) values = values * for_each_tap(cx, 4, places, with_parts(1));
  return reshape(cx.build, values.to(x.dtype()), {picks[0], picks[1], picks[2], x.shape()[1]});
}

// The windows are written out as the rows of an image, over which a plain convolution runs.
Results deform_conv(Context& cx) {
  const Formula x = cx.input(0);
  const Formula w = cx.input(1);
  const Geometry geometry = sliding(cx, x, filter_size(cx, w));
  Shape places;
  for (int i = 0; i < geometry.axes(); ++i) places.push_back(geometry.places(i));
  const Value rows = move_axis(cx.build, deformed_windows(cx, x, geometry, places), 3, 1);
  const Value filters = reshape(cx.build, w, {w.shape()[0], w.shape()[1], 1, rows.shape()[3]});
  const Window still = {{1, 1}, {1, 1}, {0, 0}, {0, 0}};
  const Value y = cx(graph::Conv{positive(cx, "group", 1), still}, {rows, filters});
  places.insert(places.begin(), {y.shape()[0], y.shape()[1]});
  return reshape(cx.build, add_bias(cx, y, 3), places);
}

}  // namespace

Formula convolve(Context& cx, Value x, Value w) {
  const Window window = sliding(cx, x, filter_size(cx, w)).window;
  return cx(graph::Conv{positive(cx, "group", 1), window}, {x, w});
}

std::vector<Operator> window_operators() {
  return {{"Conv", conv}, {"ConvTranspose", conv_transpose}, {"DeformConv", deform_conv}};
}

}  // namespace lissom::onnx
