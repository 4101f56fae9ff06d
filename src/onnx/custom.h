// Operators that the user defines, as the graphs and kernels of a module that have their names.
#pragma once

#include "graph/builder.h"
#include "onnx/model.h"

namespace lissom::onnx {

bool defines_operator(const graph::Module& library, const std::string& name);

// The node's inputs are the first operands. Each further one is the attribute of its name.
std::vector<graph::Value> import_custom(graph::Builder& build, const graph::Module& library,
                                        const Node& node, std::vector<graph::Value> inputs);

}  // namespace lissom::onnx
