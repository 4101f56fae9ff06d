// Finds the regions of a graph that Lissom runs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "capi/read_models.h"
#include "read_graph.h"

namespace lissom::ort {

// Positions among a graph's nodes, in rising order.
using Nodes = std::vector<size_t>;

using TryImport = std::function<std::optional<capi::Refusal>(const onnx::Model& region)>;

struct Rules {
  // Why ONNX Runtime cannot pass such a value to a region or take it from one; empty if it can.
  // `is_shared` says that another provider's node makes or uses the value too.
  std::function<std::string(const onnx::Input& type, bool is_shared)> why_not_passed;
  TryImport try_import;
  size_t least_nodes = 1;
};

// For each node: nothing if it is in a region, or why it is left to others.
using Reasons = std::vector<std::optional<std::string>>;

// Regions that can be imported, and that no path leaves and enters again. The nodes that have a
// reason already are in none, and the others that end up in none get one.
std::vector<Nodes> partition(const Outline& graph, const Rules& rules, Reasons& reasons);

// The whole of a graph, with its inputs declared.
onnx::Model as_region(const Outline& graph);

}  // namespace lissom::ort
