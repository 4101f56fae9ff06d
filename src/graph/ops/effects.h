// Operations that are there for what they do, and not for a result.
#pragma once

#include "graph/op.h"
#include "graph/ops/host.h"

namespace lissom::graph {

// Writes a line to the standard output. Each {} in the message stands for the next of the values,
// and then of the operands.
struct Print {
  static constexpr std::string_view name = "print";
  static constexpr bool on_host = true;
  std::string message;
  Shape values;
  void fields(Fields& f) { f("message", message), f("values", values); }
  std::vector<Type> infer(TypeContext& cx) const;
  bool has_effect() const { return true; }
};

// Fails the run unless the condition holds, and all elements of the bool operands are true. Unlike
// a Check it keeps its place among the other effects, and nothing relies on it.
struct Assert {
  static constexpr std::string_view name = "assert";
  static constexpr bool on_host = true;
  Dim condition = 1;
  std::string message = "an assertion failed";
  Shape values;
  void fields(Fields& f) { f("that", condition), f("message", message), f("values", values); }
  std::vector<Type> infer(TypeContext& cx) const;
  bool has_effect() const { return true; }
};

// The call of an external function that does the operation's work, if there is one.
std::optional<External> as_external(const Op& op);

}  // namespace lissom::graph
