// Operators that sample an image on a grid: one that is given, or one in each of many boxes.
#include "onnx/operators.h"
#include "onnx/ops/geometry.h"
#include "onnx/ops/indexing.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/sampling.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;

Formula channels_last(Context& cx, Value x) { return cx(move_axis(cx.build, x, 1, x.rank() - 1)); }
Value channels_second(Context& cx, Value x) { return move_axis(cx.build, x, x.rank() - 1, 1); }

// How GridSample sees one axis of its image.
struct GridAxis {
  Dim size;
  bool aligns_corners;
  std::string padding;

  Formula coordinate(Formula normalized) const {
    return aligns_corners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  }

  // The pixel that stands for one that may be outside.
  Formula pixel(Formula index) const {
    if (padding != "reflection") return index.clamp(0, size - 1);
    const int edge = aligns_corners ? 0 : 1;  // Whether the last pixel is seen twice.
    const Dim period = max(2 * (size - 1 + edge), 1);
    const Formula phase = index(Fn::Max, -index - edge)(Fn::Rem, period);
    return phase(Fn::Min, phase.like(period - edge) - phase);
  }

  Taps taps(Context& cx, Formula normalized, const Filter& filter) const {
    const Taps around = taps_around(cx, coordinate(normalized), filter);
    return padding == "zeros" ? zero_outside(around, size)
                              : Taps{pixel(around.index), around.weight};
  }
};

Results grid_sample(Context& cx) {
  const Shape image = spatial_sizes(cx.input(0));
  const Formula x = channels_last(cx, cx.input(0));
  const int axes = static_cast<int>(image.size());
  const std::string mode = cx.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  GridAxis axis = {0, cx.flag("align_corners"),
                   cx.choice("padding_mode", {"zeros", "border", "reflection"})};
  Shape shape = input_of_rank(cx, 1, x.rank()).shape();
  shape.front() = x.shape()[0];
  shape.back() = axes;
  const Formula grid = input_of_shape(cx, 1, shape).widened();

  std::vector<Value> indices = {positions(cx, shape[0], 0, axes + 1)};
  std::vector<Taps> taps;
  Formula inside = cx(scalar(cx.build, DType::Bool, 1));
  for (int i = 0; i < axes; ++i) {
    axis.size = image[i];
    const Formula normalized = item(cx, grid, axes + 1, axes - 1 - i);
    if (mode == "nearest") {
      const Formula index = as_index(axis.coordinate(normalized)(Fn::Round));
      indices.push_back(axis.pixel(index));
      inside = inside(Fn::And, is_within(index, image[i]));
    } else {
      taps.push_back(
          axis.taps(cx, normalized, mode.ends_with("cubic") ? cubic_filter(-0.75) : kLinear));
    }
  }
  if (mode != "nearest") {
    return channels_second(cx, blend(cx, as_blendable(x), indices, taps).to(x.dtype()));
  }
  Formula y = pick(cx, x, indices);
  if (axis.padding == "zeros")
    y = y.where(unsqueezed(cx, inside, axes + 1), zero_of(cx, y.dtype()));
  return channels_second(cx, y);
}

Results affine_grid(Context& cx) {
  const Shape size = cx.sizes(1);
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes != 2 && axes != 3) fail("expected 4 or 5 sizes, got {}", size);
  const Formula theta =
      unsqueezed(cx, input_of_shape(cx, 0, {size[0], axes, axes + 1}), 1, axes).widened();
  const int ends = cx.flag("align_corners") ? 1 : 0;
  Formula grid = item(cx, theta, axes + 2, axes);
  for (int i = 0; i < axes; ++i) {
    const Dim& count = size[i + 2];
    const Formula centred = positions(cx, count, i + 1, axes + 2) * 2 - (count - 1);
    const Formula normalized = centred.to(theta.dtype()) / max(count - ends, 1);
    grid = grid + item(cx, theta, axes + 2, axes - 1 - i) * normalized;
  }
  return grid.to(cx.input(0).dtype());
}

// The sides of boxes are cut into bins. Values for them have the axes [box, row, column, tap].
Formula per_box(Context& cx, Value table, int64_t column) {
  return unsqueezed(cx, item(cx, table, 1, column), 1, 3);
}

Formula box_table(Context& cx, int64_t columns) {
  input_of_rank(cx, 0, 4);
  return input_of_shape(cx, 1, {input_of_rank(cx, 1, 2).shape()[0], columns}).widened();
}

// The largest of some counts, or 1, which the host reads.
Dim most_of(Context& cx, Formula counts) {
  const Value most = reduce(cx.build, Reducer::Max, counts, axes_between(0, counts.rank()));
  return max(cx.sizes_of(most, 1)[0], 1);
}

Value pool_boxes(Context& cx, Formula images, const std::vector<Taps>& taps, Reducer reducer) {
  const Formula x = cx.input(0);
  const Formula checked = unsqueezed(cx, never_negative(images, x.shape()[0]), 1, 2);
  const Formula pooled = blend(cx, channels_last(cx, x.widened()), {checked}, taps, reducer);
  return channels_second(cx, pooled.to(x.dtype()));
}

// The taps of all the samples in each bin, with the weights that they have in a sample.
Taps taps_of_samples(Context& cx, Formula samples, Formula counts, const Dim& size) {
  const Taps around = taps_around(cx, samples.clamp(0, size - 1), kLinear);
  const Formula weight = around.weight.where(unsqueezed(cx, counts, 4), 0);
  Shape shape = samples.shape();
  shape.back() *= 2;
  return {cx(reshape(cx.build, around.index.clamp(0, size - 1), shape)),
          cx(reshape(cx.build, weight, shape))};
}

// The same for a sum of samples that are at most a pixel apart, and so share most of their taps.
Taps shared_taps(Context& cx, Formula samples, Formula counts, const Dim& size) {
  samples = samples.clamp(0, size - 1);
  const Formula first = as_index(cx(slice(cx.build, samples, 3, 0, 1))(Fn::Floor));
  const Formula index = first + positions(cx, min(samples.shape()[3] + 1, size), 0, 1);
  const Formula distance =
      unsqueezed(cx, samples, 3) - unsqueezed(cx, index.to(samples.dtype()), 4);
  const Formula weights = kLinear.weight(distance).where(unsqueezed(cx, counts, 3), 0);
  return {index.clamp(0, size - 1), fold_axis(cx, Reducer::Sum, weights, 4)};
}

Taps aligned_taps(Context& cx, Value boxes, int axis, bool averages) {
  constexpr int64_t kMostSamples = 1 << 16;
  const bool is_centred =
      cx.opset >= 16 && cx.choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Dim bins = positive(cx, axis == 0 ? "output_height" : "output_width", 1);
  const int64_t ratio = cx.integer("sampling_ratio", 0);
  const Dim size = cx.input(0).shape()[axis + 2];
  const auto edge = [&](int64_t column) {
    return per_box(cx, boxes, column) * cx.real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
  };
  const Formula start = edge(1 - axis);
  const Formula length = edge(3 - axis) - start;
  const Formula bin = (is_centred ? length : length(Fn::Max, 1)) / bins;
  const Formula own = ratio > 0 ? bin.like(Dim(ratio)) : bin(Fn::Ceil);
  const Dim most = ratio > 0 ? ratio : most_of(cx, as_index(own));
  cx.build.require(less_equal(most, kMostSamples), "a bin would have {} samples across", {most});

  // A box with fewer samples than the most repeats its last one, which no maximum notices.
  const Formula number = positions(cx, most, 0, 1).to(bin.dtype());
  const Formula samples = start + positions(cx, bins, axis + 1, 4).to(bin.dtype()) * bin +
                          (number(Fn::Min, own - 1) + 0.5) * bin / own;
  Formula counts = samples.like(-1)(Fn::LessEqual, samples)(Fn::And, samples(Fn::LessEqual, size));
  counts = counts(Fn::And, averages ? number < own : own > 0);
  Taps taps = (averages && ratio <= 0 ? shared_taps : taps_of_samples)(cx, samples, counts, size);
  if (averages) taps.weight = taps.weight / own.where(own > 0, 1);
  return taps;
}

Results roi_align(Context& cx) {
  const Formula boxes = box_table(cx, 4);
  const bool averages = cx.choice("mode", {"avg", "max"}) == "avg";
  return pool_boxes(cx, input_of_shape(cx, 2, {boxes.shape()[0]}),
                    {aligned_taps(cx, boxes, 0, averages), aligned_taps(cx, boxes, 1, averages)},
                    averages ? Reducer::Sum : Reducer::Max);
}

// The whole pixels of each bin. A short bin repeats its last one.
Taps pixels_of_bins(Context& cx, Value boxes, int axis) {
  const Dim bins = per_axis(cx, "pooled_shape", 2, 1)[axis];
  const Dim size = cx.input(0).shape()[axis + 2];
  const auto edge = [&](int64_t column) {
    const Formula exact = per_box(cx, boxes, column) * cx.real("spatial_scale", 1);
    const Formula rounded = (exact(Fn::Abs) + 0.5)(Fn::Floor);
    return rounded.where(exact > 0, -rounded);
  };
  const Formula start = edge(2 - axis);
  const Formula bin = (edge(4 - axis) - start + 1)(Fn::Max, 1) / bins;
  const Formula number = positions(cx, bins, axis + 1, 4).to(bin.dtype());
  const Formula first = as_index((number * bin)(Fn::Floor) + start).clamp(0, size);
  const Formula end = as_index(((number + 1) * bin)(Fn::Ceil) + start).clamp(0, size);
  const Formula index = first + positions(cx, most_of(cx, end - first), 0, 1);
  return {index(Fn::Min, end - 1)(Fn::Max, 0), (first < end).to(bin.dtype())};
}

Results max_roi_pool(Context& cx) {
  const Formula boxes = box_table(cx, 5);
  return pool_boxes(cx, as_index(item(cx, boxes, 1, 0)),
                    {pixels_of_bins(cx, boxes, 0), pixels_of_bins(cx, boxes, 1)}, Reducer::Max);
}

}  // namespace

std::vector<Operator> grid_operators() {
  return {
      {"AffineGrid", affine_grid},
      {"GridSample", grid_sample},
      {"MaxRoiPool", max_roi_pool},
      {"RoiAlign", roi_align},
  };
}

}  // namespace lissom::onnx
