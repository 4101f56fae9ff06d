// An origin names the ONNX nodes that a node came from:
//
//   node "sum" (Add) in node "block" (Residual) with node "pick" (Gather)
#pragma once

#include <string_view>
#include <vector>

namespace lissom::graph {

// Between the origins of nodes that have become one.
inline constexpr std::string_view kWith = " with ";

// "sum", "block" and "pick".
std::vector<std::string_view> node_names(std::string_view origin);

}  // namespace lissom::graph
