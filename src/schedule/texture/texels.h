// What the choice of textures and their templates must agree on.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule::texture {

// The axis along which a vector of `lanes` points fills one texel at these four indices.
std::optional<Dim> texel_axis(const Shape& axes, const Shape& indices, int lanes);

// Whether the block's one reduction is short and differs for all its results, as those of pools and
// depthwise convolutions do.
bool is_window(const kernel::Block& block);

}  // namespace lissom::schedule::texture
