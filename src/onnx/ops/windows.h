// What the operators that are variants of Conv share with it.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// Convolves x[batch, channels, ...] with w[filters, channels / group, ...], as the node's auto_pad,
// pads, strides, dilations, group and kernel_shape say. It reads none of the node's inputs.
Formula convolve(Context& cx, Value x, Value w);

}  // namespace lissom::onnx
