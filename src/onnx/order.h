// ONNX asks for nodes in the order in which they can run, but graph editors do not all keep to it.
#pragma once

#include <vector>

#include <string_view>
#include "onnx/model.h"

namespace lissom::onnx {

// What its nodes and outputs refer to, its own values too, at any depth.
std::vector<std::string_view> names_used_in(const Graph& graph);

// Each node after those whose outputs it uses, and otherwise as they are listed.
std::vector<const Node*> in_running_order(const Graph& graph);

}  // namespace lissom::onnx
