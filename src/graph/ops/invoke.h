// Calls between graph functions.
#pragma once

#include "dim/analysis.h"
#include "graph/graph.h"

namespace lissom::graph {

// Runs another of the module's graphs. That has symbols of its own, which the operands bind, and
// sizes that only it knows are unknown in the results.
struct Invoke {
  static constexpr std::string_view name = "invoke";
  static constexpr bool on_host = true;
  std::string graph;
  std::shared_ptr<const Function> callee;  // The module's function of that name.
  void fields(Fields& f) { f("graph", graph); }
  std::vector<Type> infer(TypeContext& cx) const;
  bool has_effect() const { return callee->purity == Purity::Impure; }
};

// The sizes that the arguments give to the symbols of a function's inputs.
Bindings bind_inputs(const Function& function, std::span<const Type> arguments);

}  // namespace lissom::graph
