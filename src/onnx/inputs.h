// Gives a model's inputs their types, and so makes the symbols that all other sizes follow from.
#pragma once

#include "graph/ops/sources.h"
#include "onnx/import.h"

namespace lissom::onnx {

// With every size that is no number unknown.
graph::Type loose_type(const Input& declared);

// In the model's order. Before IR version 4 every initializer had to be listed as an input, so
// there those are left out.
std::vector<graph::Input> declare_inputs(const Model& model, const ImportOptions& options);

}  // namespace lissom::onnx
