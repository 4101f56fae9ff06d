// Reads one definition of a module, from after its first word to its closing brace.
#pragma once

#include "base/file.h"
#include "graph/graph.h"
#include "text/tokens.h"

namespace lissom::text {

// `weights` holds the constants that are written as "at <offset>".
graph::Function parse_graph(Tokens& tokens, const SharedBytes& weights);
kernel::Kernel parse_kernel(Tokens& tokens);

}  // namespace lissom::text
