// Gives a model's inputs their types, and so makes the symbols that all other sizes follow from.
#pragma once

#include "graph/ops/sources.h"
#include "onnx/import.h"

namespace lissom::onnx {

// With every size that is no number unknown.
graph::Type loose_type(const Input& declared);

struct DeclaredInput {
  graph::Input input;
  // The sizes that their names say it has. An input that only one branch uses is held to them only
  // there, since callers of the other pass a stand-in.
  Shape shape_where_used;
};

// In the model's order. Before IR version 4 every initializer had to be listed as an input, so
// there those are left out.
std::vector<DeclaredInput> declare_inputs(const Model& model, const ImportOptions& options);

}  // namespace lissom::onnx
