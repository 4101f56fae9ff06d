#include "graph/builder.h"

#include <algorithm>

#include "base/error.h"
#include "graph/elements.h"
#include "graph/kernel_calls.h"
#include "graph/ops/host.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::graph {
namespace {

// "matmul of f32[n, 3], f32[4, 5]"
std::string describe(const Op& op, const std::vector<Value>& operands) {
  std::string text(spelling(op));
  for (size_t i = 0; i < operands.size(); ++i) {
    text += str("{} {}", i == 0 ? " of" : ",", operands[i].type());
  }
  return text;
}

std::string prefix(const std::string& origin) { return origin.empty() ? "" : origin + ": "; }

// Operands that are not placed are fetched to where the others lie.
Placement device_of(const std::vector<Value>& operands) {
  Placement device;
  for (const Value operand : operands) {
    const Placement& own = operand.type().device;
    if (own && device && own != device) fail("the operands lie on different devices");
    if (own) device = own;
  }
  return device;
}

bool only_renames(const Narrow& narrow, const std::vector<Value>& operands) {
  return narrow.symbols.all.empty() && narrow.type.is_plain() && operands.size() == 1 &&
         operands[0].type().is_plain() && operands[0].dtype() == narrow.type.dtype;
}

// Values are captured as they are met, so a region's inputs are scattered until it is complete.
void move_inputs_first(Function& function) {
  std::stable_partition(function.nodes.begin(), function.nodes.end(),
                        [](const auto& node) { return node->op.template as<Input>() != nullptr; });
  for (int i = 0; i < std::ssize(function.nodes); ++i) function.nodes[i]->position = i;
}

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

Builder::Builder(std::string name) : open_(1) { function().name = std::move(name); }

void Builder::set_origin(std::string origin) { origin_ = std::move(origin); }

Value Builder::input(std::string name, DType dtype, Shape shape) {
  return (*this)(Input{std::move(name), dtype, std::move(shape)});
}

const Node& Builder::add(Op op, std::vector<Value> operands) {
  for (Value& operand : operands) operand = local(operand);
  if (const auto* narrow = op.as<Narrow>(); narrow != nullptr && only_renames(*narrow, operands)) {
    op = MatchCast{narrow->type.shape};
  }
  std::vector<Type> results;
  try {
    const auto is_plain = [](Value operand) { return operand.type().is_plain(); };
    if (!op.on_host() && !std::ranges::all_of(operands, is_plain))
      fail("expected tensors of known sizes");
    Context cx(*this, operands);
    results = op.infer(cx);
    for (Type& result : results) {
      if (!op.on_host() && !result.device) result.device = device_of(operands);
    }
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
  // The message may be that of an Error, which has named the origin.
  if (message.starts_with(prefix(origin_))) message.remove_prefix(prefix(origin_).size());
  check(condition, message, std::move(values));
}

Dim Builder::new_symbol(Range range) {
  std::string name;
  do {
    name = str("n{}", ++symbols_made_);
  } while (symbol_names_.contains(name));
  return Dim::symbol(std::move(name), range);
}

Closure Builder::region(const Body& body) {
  const std::string origin = origin_;
  regions_.push_back(open_.emplace_back().function);
  open_.back().scope = static_cast<int>(regions_.size());
  const auto close = [&] {
    Closure closure{open_.back().function, std::move(open_.back().captured)};
    open_.pop_back();
    origin_ = origin;
    return closure;
  };
  try {
    for (const Value value : body()) {
      function().outputs.push_back({str("out{}", function().outputs.size()), local(value)});
    }
  } catch (...) {
    close();
    throw;
  }
  move_inputs_first(function());
  return close();
}

Value Builder::parameter(const Type& type) {
  Input input{str("in{}", function().inputs.size()), type.dtype, type.shape, type.form};
  input.device = type.device;
  return append(std::move(input), {}, {{type.dtype, type.shape, {}, type.form, type.device}})
      .result();
}

bool Builder::is_open(int scope) const {
  return std::ranges::find(open_, scope, &Open::scope) != open_.end();
}

// What is known at compile time stays known inside a region.
Value Builder::local(Value value) {
  if (function().has(value)) return value;
  ensure(std::ranges::any_of(open_, [&](const Open& outer) { return outer.function->has(value); }),
         "a value is not of this function");
  Value& stand_in = open_.back().stand_ins[value];
  if (stand_in) return stand_in;
  if (const std::optional<Op> known = as_known(value)) return stand_in = (*this)(*known);
  open_.back().captured.push_back(value);
  return stand_in = parameter(value.type());
}

void Builder::check(const Dim& condition, std::string_view message, Shape values) {
  if (condition == 0) throw Error(fill_in(message, values));
  if (condition.is_constant() || open_.back().checked.contains(condition)) return;
  append(Check{condition, std::string(message), std::move(values)}, {}, {});
}

const Node& Builder::append(Op op, std::vector<Value> operands, std::vector<Type> results) {
  Function& to = function();
  const size_t position = to.nodes.size();
  const bool is_input = op.as<Input>() != nullptr;
  if (is_input && open_.size() == 1 && position != to.inputs.size()) {
    fail("{}inputs must come before all other operations", prefix(origin_));
  }
  const Node& node = *to.nodes.emplace_back(
      std::make_unique<Node>(Node{std::move(op), std::move(operands), std::move(results), origin_,
                                  static_cast<int>(position)}));
  if (is_input) {
    to.inputs.push_back(node.result());
    for (const Dim& size : node.results[0].shape) {
      if (size.is_symbol()) symbol_names_.insert(size.name());
    }
  }
  if (const auto* check = node.op.as<Check>()) open_.back().checked.insert(check->condition);
  return node;
}

Function Builder::finish(std::vector<Output> outputs) && {
  for (const Output& output : outputs) {
    ensure(function().has(output.value), "output \"{}\" is not of this function", output.name);
  }
  function().outputs = std::move(outputs);
  if (has_effects(function())) function().purity = Purity::Impure;
  return std::move(function());
}

bool has_effects(const Function& function) {
  return std::ranges::any_of(function.nodes,
                             [](const auto& node) { return node->op.has_effect(); });
}

std::optional<Op> as_known(Value value) {
  if (value.made_by<Constant>() != nullptr) return value.node->op;
  if (!value.type().elements) return std::nullopt;
  Sizes sizes{.dtype = value.dtype(), .elements = *value.type().elements};
  for (const Dim& size : value.shape()) sizes.shape.push_back(size.value());
  return sizes;
}

std::vector<Value> results_of(const Node& node) {
  std::vector<Value> results(node.results.size());
  for (int i = 0; i < std::ssize(results); ++i) results[i] = node.result(i);
  return results;
}

Function copy_nodes(const Function& function, const NodeCopy& copy) {
  Builder build(function.name);
  std::vector<std::vector<Value>> results(function.nodes.size());
  const auto renewed = [&](Value old) {
    const std::vector<Value>& made = results[old.node->position];
    return made.empty() ? Value() : made[old.index];
  };
  for (const auto& node : function.nodes) {
    std::vector<Value> operands;
    operands.reserve(node->operands.size());
    for (const Value& operand : node->operands) operands.push_back(renewed(operand));
    build.set_origin(node->origin);
    results[node->position] = copy(build, *node, std::move(operands));
  }
  std::vector<Output> outputs = function.outputs;
  for (Output& output : outputs) output.value = renewed(output.value);
  Function made = std::move(build).finish(std::move(outputs));
  withdraw_stale_claims(made);
  if (function.purity != Purity::Pure) made.purity = function.purity;
  return made;
}

Function rebuild(const Function& function, const NodeRewrite& rewrite) {
  return copy_nodes(function, [&](Builder& build, const Node& node, std::vector<Value> operands) {
    const Value value = rewrite(build, node, operands);
    if (!value) return results_of(build.add(node.op, std::move(operands)));
    ensure(node.results.size() == 1 && value.dtype() == node.results[0].dtype &&
               value.shape() == node.results[0].shape,
           "a rewrite turned {} {} into {}", node.op.name(), node.results, value.type());
    return std::vector{value};
  });
}

Op with_regions(const Op& op, const Pass& change) {
  if (regions_of(op) == nullptr) return op;
  return op.with_fields([&](const Fields& fields) {
    for (const Fields::Named& named : fields.all) {
      if (!std::holds_alternative<Regions*>(named.field)) continue;
      for (auto& region : *std::get<Regions*>(named.field)) {
        region = std::make_shared<const Function>(change(*region));
      }
    }
  });
}

Function apply_everywhere(const Function& function, const Pass& pass) {
  const auto has_regions = [](const auto& node) { return regions_of(node->op) != nullptr; };
  if (std::ranges::none_of(function.nodes, has_regions)) return pass(function);
  const Pass inside = [&](const Function& region) { return apply_everywhere(region, pass); };
  return pass(
      copy_nodes(function, [&](Builder& build, const Node& node, std::vector<Value> operands) {
        return results_of(build.add(with_regions(node.op, inside), std::move(operands)));
      }));
}

void for_each_node(const Function& function, const std::function<void(const Node&)>& visit) {
  for (const auto& node : function.nodes) {
    visit(*node);
    if (const Regions* regions = regions_of(node->op)) {
      for (const auto& region : *regions) for_each_node(*region, visit);
    }
  }
}

std::vector<std::vector<const Node*>> find_users(const Function& function) {
  std::vector<std::vector<const Node*>> users(function.nodes.size());
  for (const auto& node : function.nodes) {
    for (const Value& operand : node->operands) users[operand.node->position].push_back(node.get());
  }
  return users;
}

}  // namespace lissom::graph
