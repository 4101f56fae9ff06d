// Builds graph functions. Types are computed here and nowhere else.
#pragma once

#include <functional>
#include <unordered_set>

#include "graph/graph.h"

namespace lissom::graph {

class Builder {
 public:
  explicit Builder(std::string name = "main");

  // Later nodes get this origin, and errors and run-time checks name it.
  void set_origin(std::string origin);

  Value input(std::string name, DType dtype, Shape shape);

  // Adds a node, after a Check for each condition of its type rule that is neither proved nor
  // checked already. An operation on small tensors whose elements are known gets known elements.
  const Node& add(Op op, std::vector<Value> operands = {});
  // The same, for an operation with one result.
  Value operator()(Op op, std::vector<Value> operands = {});

  // As TypeContext::require.
  void require(const Dim& condition, std::string_view message, Shape values);

  Function finish(std::vector<Output> outputs) &&;

 private:
  class Context;
  const Node& append(Op op, std::vector<Value> operands, std::vector<Type> results);
  void check(const Dim& condition, std::string_view message, Shape values);

  Function function_;
  std::string origin_;
  std::unordered_set<Dim> checked_;
};

// Decides what becomes of one node. `operands` are the new function's values for the node's own.
// It returns the value that replaces the node's only result, or nothing to have the node copied.
using NodeRewrite =
    std::function<Value(Builder& build, const Node& node, const std::vector<Value>& operands)>;

// Copies a function node by node. Replacements must keep their element types and shapes.
Function rebuild(const Function& function, const NodeRewrite& rewrite);

// The nodes that read each node's results, by position; once for each operand that does.
std::vector<std::vector<const Node*>> find_users(const Function& function);

}  // namespace lissom::graph
