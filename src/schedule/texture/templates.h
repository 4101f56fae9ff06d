// Templates for GPUs that read textures through a fast cache, and gain little from shared memory.
// A thread computes one texel of results at each of a few neighbouring pixels.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule::texture {

// Matmuls and convolutions, whose weights it packs into a texture.
std::optional<Scheduled> contraction(const Task& task);
// Any block that writes a texture: depthwise convolutions, pools, copies and the rest.
std::optional<Scheduled> map(const Task& task);

}  // namespace lissom::schedule::texture
