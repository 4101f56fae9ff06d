// Brings a model up to opset 13, the first with a scale for each channel.
#pragma once

#include <functional>

#include "graph/type.h"
#include "onnx/model.h"

namespace lissom::onnx {

// Of values in the main graph.
using TypesOf = std::function<std::vector<graph::Type>(const std::vector<std::string>& names)>;

// A newer model stays as it is. It converts the main graph of opsets 11 and 12, and throws an Error
// that says what to do if that is not enough.
Model with_opset_13(Model model, const TypesOf& types_of);

}  // namespace lissom::onnx
