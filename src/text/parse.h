// Reads one definition of a module, from after its first word to its closing brace.
#pragma once

#include <unordered_map>

#include "base/file.h"
#include "graph/graph.h"
#include "text/tokens.h"

namespace lissom::text {

// What a graph needs of the text around it. Definitions may stand in any order.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  // These throw an Error if there is none of that name.
  virtual std::shared_ptr<const graph::Function> graph_named(const std::string& name) = 0;
  virtual const kernel::Kernel& kernel_named(const std::string& name) = 0;

  SharedBytes weights;  // Holds the constants that are written as "at <offset>".
  std::unordered_map<const graph::Node*, const Token*> places;
};

graph::Function parse_graph(Tokens& tokens, Surroundings& module, graph::Purity purity);
kernel::Kernel parse_kernel(Tokens& tokens);

}  // namespace lissom::text
