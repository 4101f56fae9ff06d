// How the verifier says where a rule is broken.
#pragma once

#include "base/error.h"
#include "graph/graph.h"

namespace lissom::graph {

// Lets the parser point at the node's line. The node lives as long as its module.
class NodeError : public Error {
 public:
  NodeError(const std::string& message, const Node& at) : Error(message), node(&at) {}
  const Node* node;
};

}  // namespace lissom::graph
