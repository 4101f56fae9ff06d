#pragma once

#include "graph/graph.h"

namespace lissom::schedule::texture {

// Fusion writes a concat's operands straight into it, and one may be computed from another. No
// kernel can both read and write a texture, so this gives the concat its own copy of each operand
// that has other readers.
graph::Function unshare_concats(const graph::Function& function);

}  // namespace lissom::schedule::texture
