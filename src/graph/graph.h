// The graph level: functions in SSA form, and the module that holds them with their kernels.
#pragma once

#include <map>
#include <memory>

#include "graph/op.h"
#include "kernel/kernel.h"

namespace lissom::graph {

struct Node;

// One result of a node.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const Type& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  // The operation that makes it, if that is a T; else null.
  template <class T>
  const T* made_by() const;
  // An operand of that operation.
  Value operand(int position) const;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;
};

struct Node {
  Op op;
  std::vector<Value> operands;
  std::vector<Type> results;
  std::string origin;  // For messages, such as: node "layer0/proj" (MatMul).
  int position = 0;    // In its function's nodes.

  Value result(int index = 0) const { return {this, index}; }
};

struct Output {
  std::string name;
  Value value;
};

// A function that is forced to be pure has effects, and its callers take no notice of them.
enum class Purity : uint8_t { Pure, Impure, Forced };

// Only a Builder makes one, so no type is ever stale. A pass builds a new function.
struct Function {
  std::string name = "main";
  std::vector<std::unique_ptr<Node>> nodes;  // Operands come before their users.
  std::vector<Value> inputs;                 // Made by Input nodes, which come first.
  std::vector<Output> outputs;
  Purity purity = Purity::Pure;

  // Whether the value is a result of one of the nodes.
  bool has(Value value) const {
    return value && value.node->position < nodes.size() &&
           nodes[value.node->position].get() == value.node &&
           value.index < value.node->results.size();
  }
};

using Kernels = std::map<std::string, kernel::Kernel, std::less<>>;

struct Module {
  Function main;
  Kernels kernels;
  std::map<std::string, std::string> metadata;  // The model's own, kept for its users.
  // The other graphs, by name. The first pass inlines them.
  std::map<std::string, std::shared_ptr<const Function>, std::less<>> functions;
};

// Whether any of its operations has one.
bool has_effects(const Function& function);

// Throws an Error that names the first node or kernel that breaks a rule.
void verify(const Module& module);

// Where two modules first differ, as a path and a cause; nothing if nowhere. Origins do not count,
// nor do any names but those of the main function's inputs and outputs.
std::optional<std::string> first_difference(const Module& a, const Module& b);

inline const Type& Value::type() const { return node->results[index]; }
inline Value Value::operand(int position) const { return node->operands[position]; }
template <class T>
const T* Value::made_by() const {
  return node->op.as<T>();
}

}  // namespace lissom::graph

template <>
struct std::hash<lissom::graph::Value> {
  size_t operator()(const lissom::graph::Value& value) const {
    return std::hash<const void*>()(value.node) + value.index;
  }
};
