// By how much a resize scales each axis.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// One axis, which is scaled by up / down.
struct ScaledAxis {
  int64_t axis;
  Dim from;
  Dim to;
  Dim up;
  Dim down;
  bool is_read = false;  // The host reads the scale during the run.
};

// These scale the given axes of x, or of the node's first input. A scale stands for the simplest
// fraction that rounds to it: 0.7f means 7/10, though it is a little less.
std::vector<ScaledAxis> by_scales(Value x, const Integers& axes, const std::vector<double>& scales);
std::vector<ScaledAxis> by_scales_input(Context& cx, const Integers& axes, int input);
std::vector<ScaledAxis> by_sizes_input(Context& cx, const Integers& axes, int input);

// Gives all the axes the smallest of their scales, or else the largest.
void keep_aspect_ratio(std::vector<ScaledAxis>& axes, bool takes_smallest);

}  // namespace lissom::onnx
