// Divides a function between a back end and our own kernels.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "offload/backend.h"

namespace lissom::offload {

// Nodes that run together. What is cheap to repeat, such as a constant or a broadcast, is in every
// part that uses it.
struct Part {
  bool is_region = false;
  std::vector<const graph::Node*> nodes;
  // Of a region, in the order of their nodes.
  std::vector<graph::Value> inputs;
  std::vector<graph::Value> outputs;
};

using OnRefusal = std::function<void(const graph::Node& node, const std::string& reason)>;

// In an order that they can run in. Our own parts can also use all that earlier ones have.
std::vector<Part> partition(const graph::Function& function, const Backend& backend,
                            const OnRefusal& on_refusal);

// Those that the node's attributes, operands and results depend on.
Shape symbols_used_by(const graph::Node& node);

}  // namespace lissom::offload
