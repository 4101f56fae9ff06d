#include "graph/integer_products.h"

#include <algorithm>
#include <numeric>

#include "graph/compose.h"
#include "graph/ops/sources.h"
#include "graph/quantized_weights.h"

namespace lissom::graph {
namespace {

using Axes = std::vector<int64_t>;
using Fn = kernel::Function;

// The number that is in every element, if that is plain to see.
std::optional<int64_t> uniform(Value value) {
  while (value.node->op.is_view()) value = value.operand(0);
  const auto* constant = value.made_by<Constant>();
  if (constant == nullptr || constant->value.count() == 0) return std::nullopt;
  const int64_t first = constant->value.get_int(0);
  for (int64_t i = constant->value.count() - 1; i > 0; --i) {
    if (constant->value.get_int(i) != first) return std::nullopt;
  }
  return first;
}

struct Factor {
  Value codes;
  Value zero;  // An i32 that has size 1 on the summed axes; null for 0.
  Axes summed;
};

// Weights become signed, which is how CPUs want them. That also makes the usual zero point of
// unsigned ones, 128, vanish.
Factor factor_of(Builder& build, Codes codes, Axes summed) {
  int shift = 0;
  if (const auto* weights = codes.values.made_by<Constant>();
      weights != nullptr && weights->value.dtype() == DType::U8) {
    codes.values = build(Constant{to_signed_weights(weights->value)});
    shift = INT8_MIN;
  }
  Shape shape = codes.values.shape();
  for (const int64_t axis : summed) shape[axis] = 1;
  const std::optional<int64_t> known = codes.zero ? uniform(codes.zero) : 0;
  Value zero =
      codes.zero ? cast(build, broadcast_to(build, codes.zero, shape), DType::I32) : Value();
  if (known && *known + shift == 0) {
    zero = {};
  } else if (known) {
    zero =
        broadcast_to(build, scalar(build, DType::I32, static_cast<double>(*known + shift)), shape);
  } else if (shift != 0) {
    zero = map(build, Fn::Add, zero, shift);
  }
  return {codes.values, zero, std::move(summed)};
}

Value sum_of_codes(Builder& build, const Factor& factor) {
  if (const auto* weights = factor.codes.made_by<Constant>()) {
    return build(Constant{sum_weights(weights->value, factor.summed)});
  }
  return reduce(build, kernel::Reducer::Sum, cast(build, factor.codes, DType::I32), factor.summed);
}

// The sum of `count` codes less their zero point, which may be null.
Value less_zeros(Builder& build, Value sum, Value zero, const Dim& count) {
  if (!zero) return sum;
  const Value times = cast(build, size_scalar(build, count), DType::I32);
  return map(build, Fn::Sub, {sum, map(build, Fn::Mul, {zero, times})});
}

Value less_product(Builder& build, Value sums, Value a, Value b) {
  return map(build, Fn::Sub,
             {sums, broadcast_to(build, map(build, Fn::Mul, {a, b}), sums.shape())});
}

// For each pixel and group of the result, the sum of the codes in its window less their zero point.
Value window_sums(Builder& build, const Conv& conv, Value image, Value zero, const Shape& filters) {
  Shape shape = image.shape();
  shape[1] = conv.groups;
  Shape split = shape;
  split.insert(split.begin() + 2, filters[1]);
  const Factor channels = {reshape(build, image, split), {}, {2}};
  const Value pixels =
      less_zeros(build, reshape(build, sum_of_codes(build, channels), shape), zero, filters[1]);
  if (all_constant(std::span(filters).subspan(2))) {
    Pool pool = {.reducer = kernel::Reducer::Sum, .window = conv.window};
    for (size_t axis = 2; axis < filters.size(); ++axis) pool.size.push_back(filters[axis].value());
    return build(pool, {pixels});
  }
  Shape ones = filters;
  ones[0] = conv.groups;
  ones[1] = 1;
  return build(conv, {pixels, broadcast_to(build, scalar(build, DType::I32, 1), ones)});
}

// From one channel for each group to one for each filter.
Value for_each_filter(Builder& build, Value by_group, const Shape& result) {
  const Dim groups = by_group.shape()[1];
  if (groups == 1) return by_group;
  Shape split = by_group.shape();
  split.insert(split.begin() + 2, 1);
  const Value column = reshape(build, by_group, split);
  split[2] = result[1] / groups;
  return reshape(build, broadcast_to(build, column, split), result);
}

}  // namespace

Value integer_matmul(Builder& build, Codes a, Codes b) {
  if (a.values.rank() == 0 || b.values.rank() == 0) return matmul(build, a.values, b.values);
  const bool is_row = a.values.rank() == 1;
  const bool is_column = b.values.rank() == 1;
  if (is_row) a.values = along_axis(build, a.values, 1, 2);
  if (is_column) b.values = along_axis(build, b.values, 0, 2);
  const Factor left = factor_of(build, a, {a.values.rank() - 1});
  const Factor right = factor_of(build, b, {b.values.rank() - 2});
  Value sums = matmul(build, left.codes, right.codes);
  if (left.zero) sums = less_product(build, sums, left.zero, sum_of_codes(build, right));
  if (right.zero) {
    const Value rows =
        less_zeros(build, sum_of_codes(build, left), left.zero, a.values.shape().back());
    sums = less_product(build, sums, right.zero, rows);
  }
  Shape shape = sums.shape();
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return reshape(build, sums, std::move(shape));
}

Value integer_conv(Builder& build, const Conv& conv, Codes image, Codes filters) {
  Axes window(std::max(filters.values.rank() - 1, 0));
  std::iota(window.begin(), window.end(), 1);
  const Factor weights = factor_of(build, filters, window);
  const Value fill =
      image.zero && uniform(image.zero) != 0 ? reshape(build, image.zero, {}) : Value();
  const Shape none(conv.window.before.size(), 0);
  std::vector<Value> operands = {image.values, weights.codes};
  if (fill && (conv.window.before != none || conv.window.after != none)) operands.push_back(fill);
  Value sums = build(conv, std::move(operands));

  const auto by_channel = [&](Value by_filter) { return move_axis(build, by_filter, 0, 1); };
  const Value zero = fill ? cast(build, fill, DType::I32) : Value();
  if (zero) sums = less_product(build, sums, zero, by_channel(sum_of_codes(build, weights)));
  if (!weights.zero) return sums;
  const Value by_group = window_sums(build, conv, image.values, zero, weights.codes.shape());
  return less_product(build, sums, by_channel(weights.zero),
                      for_each_filter(build, by_group, sums.shape()));
}

}  // namespace lissom::graph
