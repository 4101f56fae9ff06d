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

// Gives a value another type, and fails the run if it is not of that. Each new symbol is one of the
// sizes of a tensor, and takes its value there. The text calls this match_cast, and the Builder
// makes a MatchCast of one that leaves the host nothing to do.
struct Narrow {
  static constexpr std::string_view name = "narrow";
  static constexpr bool on_host = true;
  Symbols symbols;
  Type type;  // A tensor's device is the operand's.
  void fields(Fields& f) { f("symbols", symbols), f("type", type); }
  Type infer(TypeContext& cx) const;
  bool may_fail(const Type& operand) const;
};

// The same tensor in that device's memory, where what follows from it is then computed.
struct ToDevice {
  static constexpr std::string_view name = "to_device";
  static constexpr bool on_host = true;
  Placement device;
  void fields(Fields& f) { f("device", device); }
  Type infer(TypeContext& cx) const;
};

// Calls a function of runtime/external, or one that a user has registered, with `sizes` and `texts`
// as its attributes.
struct External {
  static constexpr std::string_view name = "external";
  static constexpr bool on_host = true;
  std::string function;
  Shape sizes;
  std::vector<std::string> texts;
  std::vector<Type> results;
  bool pure = false;
  void fields(Fields& f) {
    f("function", function), f("sizes", sizes), f("texts", texts), f("results", results);
    f("pure", pure);
  }
  bool has_effect() const { return !pure; }
  std::vector<Type> infer(TypeContext& cx) const;
};

}  // namespace lissom::graph
