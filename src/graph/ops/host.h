// Operations that the host runs between kernels: those that give symbols their values, and calls
// of the runtime's own functions.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Gives new symbols the values of sizes, which must lie in their ranges.
struct Bind {
  static constexpr std::string_view name = "bind";
  static constexpr bool on_host = true;
  Symbols symbols;
  Shape values;
  void fields(Fields& f) { f("symbols", symbols), f("values", values); }
  std::vector<Type> infer(TypeContext& cx) const;
};

// Waits for an integer or bool tensor, and gives its elements to new symbols. An element beyond
// its symbol's range counts as the nearest end of it.
struct Read {
  static constexpr std::string_view name = "read";
  static constexpr bool on_host = true;
  Symbols symbols;
  void fields(Fields& f) { f("symbols", symbols); }
  std::vector<Type> infer(TypeContext& cx) const;
};

// Makes a plain tensor of one with unknown sizes. Each new symbol is one of the sizes in `shape`,
// and takes its value there. The run fails if the rank or another size differs.
struct Narrow {
  static constexpr std::string_view name = "narrow";
  static constexpr bool on_host = true;
  Symbols symbols;
  Shape shape;
  void fields(Fields& f) { f("symbols", symbols), f("shape", shape); }
  Type infer(TypeContext& cx) const;
};

// Calls one of the functions in runtime/external, with `sizes` and `texts` as its attributes.
struct External {
  static constexpr std::string_view name = "external";
  static constexpr bool on_host = true;
  std::string function;
  Shape sizes;
  std::vector<std::string> texts;
  std::vector<Type> results;
  void fields(Fields& f) {
    f("function", function), f("sizes", sizes), f("texts", texts), f("results", results);
  }
  std::vector<Type> infer(TypeContext& cx) const;
};

}  // namespace lissom::graph
