// Gives a model's inputs their types, and so makes the symbols that all other sizes follow from.
#pragma once

#include "graph/ops/sources.h"
#include "onnx/import.h"

namespace lissom::onnx {

// In the model's order, without those that have an initializer.
std::vector<graph::Input> declare_inputs(const Model& model, const ImportOptions& options);

}  // namespace lissom::onnx
