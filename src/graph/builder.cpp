#include "graph/builder.h"

#include "base/error.h"
#include "graph/elements.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"

namespace lissom::graph {
namespace {

// "matmul of f32[n, 3], f32[4, 5]"
std::string describe(const Op& op, const std::vector<Value>& operands) {
  const auto* map = op.as<Map>();
  std::string text(map != nullptr ? to_string(map->function) : op.name());
  for (size_t i = 0; i < operands.size(); ++i) {
    text += str("{} {}", i == 0 ? " of" : ",", operands[i].type());
  }
  return text;
}

std::string prefix(const std::string& origin) { return origin.empty() ? "" : origin + ": "; }

}  // namespace

class Builder::Context final : public TypeContext {
 public:
  Context(Builder& builder, const std::vector<Value>& operands)
      : builder_(builder), operands_(operands) {}

  int operand_count() const override { return static_cast<int>(operands_.size()); }
  const Type& operand(int index) const override { return operands_[index].type(); }
  void require(const Dim& condition, std::string_view message, Shape values) override {
    builder_.check(condition, message, std::move(values));
  }

 private:
  Builder& builder_;
  const std::vector<Value>& operands_;
};

Builder::Builder(std::string name) { function_.name = std::move(name); }

void Builder::set_origin(std::string origin) { origin_ = std::move(origin); }

Value Builder::input(std::string name, DType dtype, Shape shape) {
  return (*this)(Input{std::move(name), dtype, std::move(shape)});
}

const Node& Builder::add(Op op, std::vector<Value> operands) {
  for (const Value& operand : operands) {
    ensure(function_.has(operand), "an operand of {} is not of this function", op.name());
  }
  std::vector<Type> results;
  try {
    Context cx(*this, operands);
    results = op.infer(cx);
    if (results.size() == 1 && !results[0].elements) {
      results[0].elements = infer_elements(op, cx, results[0]);
    }
  } catch (const Error& error) {
    fail("{}{} (in {})", prefix(origin_), error.what(), describe(op, operands));
  }
  return append(std::move(op), std::move(operands), std::move(results));
}

Value Builder::operator()(Op op, std::vector<Value> operands) {
  const Node& node = add(std::move(op), std::move(operands));
  ensure(node.results.size() == 1, "{} does not have one result", node.op.name());
  return node.result();
}

void Builder::require(const Dim& condition, std::string_view message, Shape values) {
  if (condition == 0) fail("{}{}", prefix(origin_), fill_in(message, values));
  check(condition, message, std::move(values));
}

void Builder::check(const Dim& condition, std::string_view message, Shape values) {
  if (condition == 0) throw Error(fill_in(message, values));
  if (condition.is_constant() || checked_.contains(condition)) return;
  append(Check{condition, std::string(message), std::move(values)}, {}, {});
}

const Node& Builder::append(Op op, std::vector<Value> operands, std::vector<Type> results) {
  const size_t position = function_.nodes.size();
  if (op.as<Input>() != nullptr && position != function_.inputs.size()) {
    fail("{}inputs must come before all other operations", prefix(origin_));
  }
  const Node& node = *function_.nodes.emplace_back(
      std::make_unique<Node>(Node{std::move(op), std::move(operands), std::move(results), origin_,
                                  static_cast<int>(position)}));
  if (node.op.as<Input>() != nullptr) function_.inputs.push_back(node.result());
  if (const auto* check = node.op.as<Check>()) checked_.insert(check->condition);
  return node;
}

Function Builder::finish(std::vector<Output> outputs) && {
  for (const Output& output : outputs) {
    ensure(function_.has(output.value), "output \"{}\" is not of this function", output.name);
  }
  function_.outputs = std::move(outputs);
  return std::move(function_);
}

Function rebuild(const Function& function, const NodeRewrite& rewrite) {
  Builder build(function.name);
  std::vector<std::vector<Value>> results(function.nodes.size());
  const auto renewed = [&](Value old) { return results[old.node->position][old.index]; };
  for (const auto& node : function.nodes) {
    std::vector<Value> operands;
    operands.reserve(node->operands.size());
    for (const Value& operand : node->operands) operands.push_back(renewed(operand));
    build.set_origin(node->origin);
    if (const Value value = rewrite(build, *node, operands)) {
      ensure(node->results.size() == 1 && value.dtype() == node->results[0].dtype &&
                 value.shape() == node->results[0].shape,
             "a rewrite turned {} {} into {}", node->op.name(), node->results, value.type());
      results[node->position] = {value};
    } else {
      const Node& copy = build.add(node->op, std::move(operands));
      for (int i = 0; i < std::ssize(copy.results); ++i) {
        results[node->position].push_back(copy.result(i));
      }
    }
  }
  std::vector<Output> outputs = function.outputs;
  for (Output& output : outputs) output.value = renewed(output.value);
  return std::move(build).finish(std::move(outputs));
}

std::vector<std::vector<const Node*>> find_users(const Function& function) {
  std::vector<std::vector<const Node*>> users(function.nodes.size());
  for (const auto& node : function.nodes) {
    for (const Value& operand : node->operands) users[operand.node->position].push_back(node.get());
  }
  return users;
}

}  // namespace lissom::graph
