// ONNX asks for nodes in the order in which they can run, but graph editors do not all keep to it.
#pragma once

#include <string_view>
#include <vector>

#include "onnx/model.h"

namespace lissom::onnx {

// The values of the graphs around it that a subgraph refers to, at any depth.
std::vector<std::string_view> names_captured_by(const Graph& graph);

// Its inputs, and what its subgraphs capture.
std::vector<std::string_view> names_used_by(const Node& node);

// Each node after those whose outputs it uses, and otherwise as they are listed.
std::vector<const Node*> in_running_order(const Graph& graph);

}  // namespace lissom::onnx
