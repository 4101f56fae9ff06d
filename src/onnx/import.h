// ONNX models to graphs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "graph/graph.h"
#include "onnx/model.h"

namespace lissom::onnx {

struct ImportOptions {
  // Inputs whose sizes are to be these and no others.
  std::map<std::string, std::vector<int64_t>> fixed_shapes;
  std::optional<uint64_t> seed;  // Of the random operators that have none of their own.
  bool equal_names = true;       // Input sizes that have one name are equal.
  // Its functions and kernels define the operators whose names they have, even Lissom's own.
  std::shared_ptr<const graph::Module> operators;
  // Hears the position of each of the main graph's nodes, before that is imported.
  std::function<void(size_t position)> on_node;
  // If set, a decoder is imported for runs with a state, which have a past or have none.
  std::optional<bool> has_past;
};

// Weights stay in the mapped file. Errors name the file, and the node where there is one.
graph::Module import_file(const std::string& path, const ImportOptions& options = {});
// The same for a model in memory, which cannot have external data.
graph::Module import_bytes(const SharedBytes& bytes, const ImportOptions& options = {});
// The same for a model that has been read already.
graph::Module import_model(const Model& model, const ImportOptions& options = {});

}  // namespace lissom::onnx
