// Tensor cores take channels in vectors, and an image has only three. Zero channels fill the
// vector. A strided convolution first gathers each stride's worth of pixels into the channels of
// one, so that fewer zeros are needed: 7x7 with stride 2 over 3 channels becomes 4x4 over 16.

#include <utility>

#include "graph/builder.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;
using Ints = std::vector<int64_t>;

constexpr int kFirstSpatial = 2;

// The shape of the new convolution.
struct Widening {
  Ints fold;    // Along each spatial axis, the pixels that become one: the stride, or 1.
  Ints window;  // In those new pixels.
  int64_t folded_channels = 0;
  int64_t channels = 0;  // With the zeros.
  int64_t terms = 0;     // Of each sum.
};

Widening widening_by(const Ints& fold, const Ints& weights, int multiple) {
  Widening widening = {.fold = fold, .folded_channels = weights[1], .terms = 1};
  for (size_t axis = 0; axis < fold.size(); ++axis) {
    widening.window.push_back(divide_up(weights[kFirstSpatial + axis], fold[axis]));
    widening.folded_channels *= fold[axis];
    widening.terms *= widening.window.back();
  }
  widening.channels = divide_up(widening.folded_channels, multiple) * multiple;
  widening.terms *= widening.channels;
  return widening;
}

Widening choose_widening(const Window& window, const Ints& weights, int multiple) {
  Ints fold = window.strides;
  for (size_t axis = 0; axis < fold.size(); ++axis) {
    if (window.dilations[axis] != 1) fold[axis] = 1;
  }
  const Widening folded = widening_by(fold, weights, multiple);
  const Widening padded = widening_by(Ints(fold.size(), 1), weights, multiple);
  return folded.terms < padded.terms ? folded : padded;
}

// The permutation from [a, channel, pixel 0, fold 0, pixel 1, ...] to [a, channel, folds, pixels].
Ints folds_first(size_t spatial_rank) {
  Ints perm = {0, 1};
  for (const int64_t first : {kFirstSpatial + 1, kFirstSpatial}) {
    for (size_t axis = 0; axis < spatial_rank; ++axis) {
      perm.push_back(first + 2 * static_cast<int64_t>(axis));
    }
  }
  return perm;
}

Tensor widen_weights(const Tensor& weights, const Widening& widening) {
  const Ints& shape = weights.shape();
  Ints whole = {shape[0], shape[1]};
  Ints split = whole;
  Ints wide = {shape[0], widening.channels};
  for (size_t axis = 0; axis < widening.fold.size(); ++axis) {
    whole.push_back(widening.window[axis] * widening.fold[axis]);
    split.insert(split.end(), {widening.window[axis], widening.fold[axis]});
    wide.push_back(widening.window[axis]);
  }
  const Tensor padded(weights.dtype(), whole);
  padded.view(shape, padded.strides()).copy_from(weights);

  const Ints split_strides = dense_strides(split);
  Ints folded;
  Ints folded_strides;
  for (const int64_t axis : folds_first(widening.fold.size())) {
    folded.push_back(split[axis]);
    folded_strides.push_back(split_strides[axis]);
  }
  Tensor result(weights.dtype(), wide);
  Ints result_strides = dense_strides(folded);
  result_strides[0] = result.strides()[0];
  result.view(folded, result_strides).copy_from(padded.view(folded, folded_strides));
  return result;
}

Value pad_with_zeros(Builder& build, Value x, const Shape& before, const Shape& after) {
  const Shape none(x.rank(), 0);
  if (before == none && after == none) return x;
  return build(Pad{before, after}, {x, build(Constant{Tensor(x.dtype(), {})})});
}

// Folds the pixels of `x`, and takes the folded axes' strides and padding out of `window`.
Value fold_pixels(Builder& build, Value x, const Widening& widening, const Ints& weights,
                  const Shape& result, Window& window) {
  const size_t spatial_rank = widening.fold.size();
  Shape before(x.rank(), 0);
  Shape after = before;
  Shape split = {x.shape()[0], x.shape()[1]};
  Shape folded = {x.shape()[0], widening.folded_channels};
  for (size_t i = 0; i < spatial_rank; ++i) {
    const size_t axis = kFirstSpatial + i;
    Dim pixels = x.shape()[axis];
    if (widening.fold[i] > 1) {
      pixels = result[axis] + widening.window[i] - 1;
      before[axis] = std::exchange(window.before[i], 0);
      after[axis] =
          std::exchange(window.after[i], 0) + widening.window[i] * widening.fold[i] - weights[axis];
      window.strides[i] = 1;
    }
    split.insert(split.end(), {pixels, widening.fold[i]});
    folded.push_back(pixels);
  }
  x = pad_with_zeros(build, x, before, after);
  for (size_t i = 0; i < spatial_rank; ++i) {  // Drops the pixels that no window reaches.
    const auto axis = static_cast<int64_t>(kFirstSpatial + i);
    const Dim count = folded[axis] * widening.fold[i];
    if (count != x.shape()[axis]) x = build(Slice{.axis = axis, .start = 0, .count = count}, {x});
  }
  x = build(Transpose{folds_first(spatial_rank)}, {build(Reshape{split}, {x})});
  return build(Reshape{folded}, {x});
}

Value widen(Builder& build, const Node& node, const std::vector<Value>& operands, int multiple) {
  const auto* conv = node.op.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || !is_float(node.results[0].dtype)) return {};
  const auto* cast = operands[1].made_by<Cast>();
  const Tensor* filters = constant_of(cast != nullptr ? operands[1].operand(0) : operands[1]);
  if (filters == nullptr || filters->shape()[1] % multiple == 0) return {};

  const Ints& sizes = filters->shape();
  const Shape& result = node.result().shape();
  const Widening widening = choose_widening(conv->window, sizes, multiple);
  Window window = conv->window;
  Value x = operands[0];
  if (widening.folded_channels != sizes[1]) {
    x = fold_pixels(build, x, widening, sizes, result, window);
  }
  Shape zeros(x.rank(), 0);
  zeros[1] = widening.channels - widening.folded_channels;
  x = pad_with_zeros(build, x, Shape(x.rank(), 0), zeros);

  Value weights = build(Constant{widen_weights(*filters, widening)});
  if (cast != nullptr) weights = build(*cast, {weights});
  return spelled_as(build, build(Conv{.groups = 1, .window = window}, {x, weights}), result);
}

}  // namespace

Function widen_convolutions(const Function& function, int channels) {
  return rebuild(function,
                 [&](Builder& build, const Node& node, const std::vector<Value>& operands) {
                   return widen(build, node, operands, channels);
                 });
}

}  // namespace lissom::passes
