// ONNX asks for nodes in the order in which they can run, but graph editors do not all keep to it.
#pragma once

#include <vector>

#include "onnx/model.h"

namespace lissom::onnx {

// Each node after those whose outputs it uses, and otherwise as they are listed.
std::vector<const Node*> in_running_order(const Graph& graph);

}  // namespace lissom::onnx
