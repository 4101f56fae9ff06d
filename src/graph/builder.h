// Builds graph functions. Types are computed here and nowhere else.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"

namespace lissom::graph {

// A region, with the outer values that its nodes used. They are its last inputs.
struct Closure {
  std::shared_ptr<const Function> region;
  std::vector<Value> captured;
};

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

  // One that differs from those of the inputs, and from all that were made before.
  Dim new_symbol(Range range = kSizeRange);

  // While `body` runs, nodes go into a new region, whose outputs it returns. They may use the
  // values of the regions around it. control.h has the everyday uses.
  using Body = std::function<std::vector<Value>()>;
  Closure region(const Body& body);
  // An input of the open region. These come before its other nodes.
  Value parameter(const Type& type);

  // A number for the region that nodes now go into. What was made in a region can be used for as
  // long as that is open.
  int scope() const { return open_.back().scope; }
  bool is_open(int scope) const;

  Function finish(std::vector<Output> outputs) &&;

 private:
  class Context;
  const Node& append(Op op, std::vector<Value> operands, std::vector<Type> results);
  void check(const Dim& condition, std::string_view message, Shape values);

  struct Open {
    std::shared_ptr<Function> function = std::make_shared<Function>();
    int scope = 0;
    std::unordered_set<Dim> checked;
    std::unordered_map<Value, Value> stand_ins;  // For the values of outer regions.
    std::vector<Value> captured;
  };

  Function& function() const { return *open_.back().function; }
  Value local(Value value);

  std::vector<Open> open_;  // The function, and then the regions in it that are being built.
  // Even of those that were given up, so that no two nodes ever have one address.
  std::vector<std::shared_ptr<Function>> regions_;
  std::string origin_;
  std::unordered_set<std::string> symbol_names_;
  int symbols_made_ = 0;
};

std::vector<Value> results_of(const Node& node);
// An operation without operands that gives the same value, if it is a constant or follows from
// sizes.
std::optional<Op> as_known(Value value);

// Builds a function by asking for each node what stands for its results. It may give nothing for a
// node that is no longer used.
using NodeCopy = std::function<std::vector<Value>(Builder& build, const Node& node,
                                                  std::vector<Value> operands)>;
Function copy_nodes(const Function& function, const NodeCopy& copy);

// Decides what becomes of one node. `operands` are the new function's values for the node's own.
// It returns the value that replaces the node's only result, or nothing to have the node copied.
using NodeRewrite =
    std::function<Value(Builder& build, const Node& node, const std::vector<Value>& operands)>;

// Copies a function node by node. Replacements must keep their element types and shapes.
Function rebuild(const Function& function, const NodeRewrite& rewrite);

// The operation with `change` applied to each of its regions, if it has any.
using Pass = std::function<Function(const Function&)>;
Op with_regions(const Op& op, const Pass& change);
// Applies a pass to each region, the innermost first, and then to the function.
Function apply_everywhere(const Function& function, const Pass& pass);
// Visits the nodes in order, and those of a node's regions after it.
void for_each_node(const Function& function, const std::function<void(const Node&)>& visit);

// The nodes that read each node's results, by position; once for each operand that does.
std::vector<std::vector<const Node*>> find_users(const Function& function);

}  // namespace lissom::graph
