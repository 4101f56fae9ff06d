// The elements of a tensor of integers or bools, as a formula of their position.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace lissom::passes {

// The element at an index, if it follows from that index and from sizes in a few steps: through
// iota, evenly spaced constants, views, and arithmetic and comparisons of those.
std::optional<Dim> closed_form(const graph::Value& value, const Shape& at);

}  // namespace lissom::passes
