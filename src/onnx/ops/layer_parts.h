// Small steps that attention, recurrences and other whole layers have in common.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// An input that must have this rank.
Formula input_of_rank(Context& cx, int index, int rank);
// An input that must have this shape, and whose sizes are then spelled as given.
Formula input_of_shape(Context& cx, int index, const Shape& shape);
// An integer attribute that must be positive, and be there unless it has a default.
int64_t positive(Context& cx, std::string_view attribute, std::optional<int64_t> otherwise = {});

Formula filled(Context& cx, DType dtype, const Shape& shape, double value = 0);
// x[..., index, ...], which has one axis fewer.
Formula item(Context& cx, Value x, int64_t axis, const Dim& index);
// Part `index` of those with the given width that lie side by side along the last axis.
Formula columns(Context& cx, Value x, int64_t index, const Dim& width);
// With `count` more axes of size 1, the first of which is axis `axis`.
Formula unsqueezed(Context& cx, Value x, int64_t axis, int64_t count = 1);
// Reduces one axis, and drops it.
Formula fold_axis(Context& cx, kernel::Reducer reducer, Value x, int64_t axis);
// Each element so many times in a row along an axis.
Formula repeated(Context& cx, Value x, int64_t axis, const Dim& times);
// Swaps the last two axes.
Formula transposed(Context& cx, Value x);
// Adds elements at the end of one axis, until it has the given size.
Formula extended(Context& cx, Value x, int64_t axis, const Dim& size, double fill = 0);
// The same integers as i64, but one that lies outside [0, most] fails the run.
Formula at_most(Context& cx, Formula counts, const Dim& most);

// [batch, length, heads * depth] to [batch, heads, length, depth], and back.
Formula split_heads(Context& cx, Value x, const Dim& heads);
Formula merge_heads(Context& cx, Value x);
// [batch, heads, ...] to [batch, groups, heads / groups, ...].
Formula group_heads(Context& cx, Value x, const Dim& groups);

// What one step of a loop along an axis reads: x[..., step, ...]. The axis may be empty.
Formula at_step(Context& cx, Value x, int64_t axis, const Dim& step);
// As graph::loop, for a body that neither stops early nor changes a type. One step needs no loop.
std::vector<Value> recur(Context& cx, const Dim& steps, const std::vector<Value>& initial,
                         const graph::LoopBody& body);

}  // namespace lissom::onnx
