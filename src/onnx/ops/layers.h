// Norms that several operators have in them.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

inline constexpr double kUsualEpsilon = 1e-5;

// rsqrt(mean(x * x) + epsilon) over the axes from `first_axis` on, in the compute_type() of x.
Formula inverse_root_mean_square(Context& cx, Formula x, int64_t first_axis, double epsilon);

// log(softmax(x)), for a widened x.
Formula log_softmax_over(Context& cx, Formula x, const Integers& axes);

// Normalises groups of the channels of x[batch, channel, ...], by the node's epsilon. Inputs 1 and
// 2 then scale and shift each channel, or each group. The result is in the compute_type() of x.
Formula normalize_groups(Context& cx, Value x, int64_t groups, bool scales_groups = false);

}  // namespace lissom::onnx
