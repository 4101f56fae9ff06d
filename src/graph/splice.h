// Copies nodes from one function into another that is being built.
#pragma once

#include <span>

#include "graph/builder.h"

namespace lissom::graph {

// What stands for each old value in the new function.
using Renewed = std::unordered_map<Value, Value>;

std::vector<Value> renewed_values(std::span<const Value> old, const Renewed& renewed);

// With its origin. Its results are added to `renewed`, which must have its operands.
void copy_node(Builder& build, const Node& node, Renewed& renewed);

// Copies the nodes but those whose results are `given`, as the inputs must be. Gives the outputs.
std::vector<Value> splice(Builder& build, const Function& function, Renewed given);
Renewed with_inputs(const Function& function, std::span<const Value> operands);

}  // namespace lissom::graph
