// The convolutions that Winograd's method takes.
#pragma once

#include <array>

#include "schedule/contraction.h"

namespace lissom::schedule::cpu {

// A contraction in which a window of three slides one step at a time along two of the axes of m.
struct Convolution {
  Contraction c;
  Axes images;                // The other axes of m.
  std::array<Dim, 2> pixel;   // The two.
  std::array<Dim, 2> padded;  // A pixel plus a place in the window.
  Dim channel;
  Access input;  // In terms of `padded`.
};

// `input` is the first factor, whose channels must be neighbours.
std::optional<Convolution> as_convolution(const Contraction& c, std::optional<Access> input);

// Along the images, and down and across one, for square patches of so many results.
Shape patch_counts(const Convolution& conv, int outputs);

}  // namespace lissom::schedule::cpu
