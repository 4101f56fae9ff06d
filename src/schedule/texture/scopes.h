// Chooses which values of a fused module lie in textures.
#pragma once

#include "graph/graph.h"

namespace lissom::schedule::texture {

// What convolutions, pools and matmuls read and write becomes a texture, if its channels fill
// texels and all its writers can write whole ones. Any kernel can read a texture. Where a factor
// must lie in a buffer, as the caller's arrays and the results of norms do, a copy is added.
void choose_scopes(graph::Module& module);

}  // namespace lissom::schedule::texture
