#include "onnx/ops/scales.h"

#include <cmath>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::onnx {
namespace {

constexpr double kLargestScale = 0x1p24;
// The smaller term of a fraction is sought up to this. If none will do, the larger is the next.
constexpr int64_t kMostTries = 4096;
constexpr double kLargestTerm = 0x1p26;

std::pair<int64_t, int64_t> as_fraction(double scale) {
  if (!(scale > 1 / kLargestScale && scale < kLargestScale)) {
    fail("the scale {} is out of range", scale);
  }
  const double ratio = std::max(scale, 1 / scale);
  const auto fraction = [&](double smaller) {
    const double larger = std::nearbyint(smaller * ratio);
    return scale < 1 ? std::pair(smaller, larger) : std::pair(larger, smaller);
  };
  const double finest = std::floor(kLargestTerm / ratio);
  for (int64_t smaller = 1; smaller <= kMostTries && smaller < static_cast<int64_t>(finest);
       ++smaller) {
    const auto [up, down] = fraction(static_cast<double>(smaller));
    if (static_cast<float>(up / down) == static_cast<float>(scale)) return {up, down};
  }
  return fraction(finest);
}

// The same in a kernel, for a column of scales.
std::pair<Formula, Formula> as_fractions(Context& cx, Formula scale) {
  const Formula ratio = scale(Fn::Max, scale.like(1) / scale);
  const auto fraction = [&](Formula smaller) {
    const Formula larger = (smaller * ratio)(Fn::Round);
    return std::pair(smaller.where(scale < 1, larger), larger.where(scale < 1, smaller));
  };
  const Formula tries = (positions(cx, kMostTries, 1, 2) + 1).to(DType::F64);
  const auto [up, down] = fraction(tries);
  const Formula fits = (up / down).to(DType::F32)(Fn::Equal, scale.to(DType::F32));
  const Formula finest = (ratio.like(kLargestTerm) / ratio)(Fn::Floor);
  const Value least = reduce(cx.build, kernel::Reducer::Min, tries.where(fits, finest), {1});
  return fraction(finest(Fn::Min, least));
}

// A row for each axis, of its new size and its scale's two terms; or of zeros, for a bad scale.
Value scaling_table(Context& cx, Formula scales, const Shape& from) {
  const Formula scale = cx(along_axis(cx.build, scales.to(DType::F64), 0, 2));
  const Formula size = cx(along_axis(cx.build, size_vector(cx.build, from), 0, 2)).to(DType::F64);
  const auto [up, down] = as_fractions(cx, scale);
  // A scale that was computed as a quotient of sizes gives its dividend back only in f32.
  const Formula product = size * scale;
  const Formula to = product.where(down(Fn::Equal, 1), product.to(DType::F32).to(DType::F64));
  const Formula is_valid = (scale > 1 / kLargestScale)(Fn::And, scale < kLargestScale);
  return cx(graph::Concat{1}, {to(Fn::Floor), up, down}).where(is_valid, 0).to(DType::I64);
}

ScaledAxis scaled(Value x, int64_t axis, double scale) {
  const Dim& from = x.shape()[axis];
  const auto [up, down] = as_fraction(scale);
  return {axis, from, from * up / down, up, down};
}

// Exporters join constant scales for the batch and the channels to those that they compute.
std::optional<double> constant_element(Value vector, int64_t index) {
  if (const auto* constant = vector.made_by<graph::Constant>()) {
    return constant->value.get_float(index);
  }
  if (vector.made_by<graph::Concat>() == nullptr) return std::nullopt;
  for (const Value part : vector.node->operands) {
    const std::optional<int64_t> length = part.shape()[0].constant();
    if (!length) break;
    if (index < *length) return constant_element(part, index);
    index -= *length;
  }
  return std::nullopt;
}

}  // namespace

std::vector<ScaledAxis> by_scales(Value x, const Integers& axes,
                                  const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("expected {} scales, got {}", axes.size(), scales);
  std::vector<ScaledAxis> result;
  result.reserve(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) result.push_back(scaled(x, axes[i], scales[i]));
  return result;
}

std::vector<ScaledAxis> by_scales_input(Context& cx, const Integers& axes, int input) {
  const Formula x = cx.input(0);
  if (const std::optional<Tensor> constant = cx.try_constant(input)) {
    std::vector<double> scales(constant->count());
    for (int64_t i = 0; i < constant->count(); ++i) scales[i] = constant->get_float(i);
    return by_scales(x, axes, scales);
  }
  const int64_t count = std::ssize(axes);
  const Formula scales = cx.input(input);
  if (scales.rank() != 1) fail("expected a vector of scales, got {}", scales.type());
  cx.build.require(equal(scales.shape()[0], count), "expected {} scales, got {}",
                   {count, scales.shape()[0]});
  Shape from;
  for (const int64_t axis : axes) from.push_back(x.shape()[axis]);
  const Shape table = cx.sizes_of(scaling_table(cx, cx(graph::MatchCast{{count}}, {scales}), from));

  std::vector<ScaledAxis> result;
  for (int64_t i = 0; i < count; ++i) {
    if (const std::optional<double> scale = constant_element(scales, i)) {
      result.push_back(scaled(x, axes[i], *scale));
      continue;
    }
    const Dim& up = table[3 * i + 1];
    cx.build.require(less(0, up), "the scale of axis {} is out of range", {axes[i]});
    result.push_back({axes[i], from[i], table[3 * i], up, table[3 * i + 2], true});
  }
  return result;
}

std::vector<ScaledAxis> by_sizes_input(Context& cx, const Integers& axes, int input) {
  const Shape sizes = cx.sizes(input, std::ssize(axes));
  const bool is_read = !cx.input(input).type().elements;
  std::vector<ScaledAxis> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim from = cx.input(0).shape()[axes[i]];
    const Dim& to = sizes[i];
    cx.build.require(less_equal(0, to), "cannot resize to a size of {}", {to});
    const Dim times = known_factor(from) == 0 ? 0 : known_factor(to) / known_factor(from);
    const bool is_whole = times != 0 && from * times == to;
    result.push_back({axes[i], from, to, is_whole ? times : to, is_whole ? 1 : from,
                      is_read && !to.is_constant()});
  }
  return result;
}

void keep_aspect_ratio(std::vector<ScaledAxis>& axes, bool takes_smallest) {
  if (axes.empty()) return;
  Dim up = axes[0].up;
  Dim down = axes[0].down;
  for (const ScaledAxis& a : axes) {
    const Dim wins =
        takes_smallest ? less(a.up * down, up * a.down) : less(up * a.down, a.up * down);
    up = max(select(wins, a.up, up), 0);
    down = max(select(wins, a.down, down), 1);
  }
  for (ScaledAxis& a : axes) {
    a.to = (2 * a.from * up + down) / (2 * down);
    a.up = up;
    a.down = down;
  }
}

}  // namespace lissom::onnx
