// The part of an ONNX graph that some of its values need.
#pragma once

#include "onnx/model.h"

namespace lissom::driver {

// Makes those values the outputs, and drops the nodes and inputs that they do not need.
void cut_at(onnx::Graph& graph, const std::vector<std::string>& outputs);

}  // namespace lissom::driver
