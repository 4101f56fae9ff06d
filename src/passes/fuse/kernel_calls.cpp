#include "passes/fuse/kernel_calls.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "base/str.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"

namespace lissom::passes::fusion {
namespace {

using graph::KernelCall;
using kernel::Expr;

constexpr int kLongestScalar = 64;  // In operations.

bool is_scalar_formula(Value value, int& budget) {
  const Node& node = *value.node;
  if (--budget < 0 || value.rank() != 0 || is_coded(value.dtype())) return false;
  if (value.made_by<graph::Constant>() != nullptr || value.type().elements) return true;
  return kind_of(node) == Kind::Elementwise && node.op.as<KernelCall>() == nullptr &&
         std::ranges::all_of(node.operands,
                             [&](Value operand) { return is_scalar_formula(operand, budget); });
}

class ScalarFormula final : public graph::Operands {
 public:
  static Expr of(Value value) {
    if (const std::optional<Shape>& elements = value.type().elements) {
      return kernel::size(elements->front(), compute_type(value.dtype()));
    }
    if (const auto* constant = value.made_by<graph::Constant>()) {
      return first_element(constant->value);
    }
    ScalarFormula operands(*value.node);
    return value.node->op.element(operands, {});
  }

  int count() const override { return static_cast<int>(node_.operands.size()); }
  const graph::Type& type(int operand) const override { return node_.operands[operand].type(); }
  const graph::Type& result() const override { return node_.results[0]; }
  Expr read(int operand, const Shape& /*at*/) override { return of(node_.operands[operand]); }
  Dim new_index(const Dim& extent) override { return Dim::index("unused", extent); }

 private:
  explicit ScalarFormula(const Node& node) : node_(node) {}
  const Node& node_;
};

// Gives false, and changes nothing, if the kernel does more with the parameter than load it.
bool inline_scalar(KernelCall& call, const kernel::Buffer& parameter, const Expr& formula) {
  kernel::Kernel kernel = *call.definition;
  const Shape symbols = kernel::free_symbols(formula);
  Bindings passed;
  for (const Dim& symbol : symbols) {
    const std::string name = str("{}.{}", parameter->name, passed.size());
    passed[symbol] = kernel.sizes.emplace_back(Dim::symbol(name, symbol.range()));
  }
  Expr value = cast(substitute(formula, passed), parameter->dtype);
  bool is_only_loaded = true;
  const auto replace = [&](const Expr& node) {
    if (node->buffer != parameter) return node;
    is_only_loaded &= node->kind == kernel::ExprKind::Load && node->guard == 1 && node->count == 1;
    return value;
  };
  kernel.body = kernel::rewrite(kernel.body, {.expr = replace});
  if (!is_only_loaded) return false;
  std::erase(kernel.parameters, parameter);
  call.definition = std::make_shared<const kernel::Kernel>(std::move(kernel));
  call.sizes.insert(call.sizes.end(), symbols.begin(), symbols.end());
  return true;
}

// Where only a check makes the sizes equal, the verifier needs to be told what follows from that.
void require_same_layout(graph::Builder& build, const Shape& wanted, const Shape& given) {
  const auto measures = [](const Shape& shape) {
    Shape all = row_major_strides(shape);
    all.push_back(kernel::span_of(shape, all));
    all.insert(all.begin(), shape.begin(), shape.end());
    return all;
  };
  const Shape a = measures(wanted);
  const Shape b = measures(given);
  for (size_t i = 0; i < a.size(); ++i) {
    build.require(equal(a[i], b[i]), "the kernel takes a size of {}, got {}", {a[i], b[i]});
  }
}

bool stands_as_written(const Node& node) {
  return node.op.as<KernelCall>() != nullptr && stands_alone(node);
}

}  // namespace

graph::Function inline_scalars(const graph::Function& function) {
  const auto copy = [](graph::Builder& build, const Node& node, std::vector<Value> operands) {
    if (!stands_as_written(node)) return results_of(build.add(node.op, std::move(operands)));
    KernelCall call = *node.op.as<KernelCall>();
    const std::vector<kernel::Buffer> parameters = call.operand_parameters();
    std::vector<Value> kept;
    for (size_t i = 0; i < operands.size(); ++i) {
      int budget = kLongestScalar;
      if (parameters[i]->is_inout || !is_scalar_formula(operands[i], budget) ||
          !inline_scalar(call, parameters[i], ScalarFormula::of(operands[i]))) {
        kept.push_back(operands[i]);
      }
    }
    return results_of(build.add(std::move(call), std::move(kept)));
  };
  return graph::copy_nodes(function, copy);
}

std::vector<Value> KernelCaller::call(const Node& node, const std::vector<Value>& operands,
                                      const std::function<Value(Value)>& copy) {
  const KernelCall& call = *node.op.as<KernelCall>();
  std::vector<Value> arguments;
  std::vector<Value> results;
  size_t next = 0;
  for (const kernel::Buffer& parameter : call.definition->parameters) {
    if (parameter->scope != kernel::Scope::Output) {
      arguments.push_back(operands[next++]);
      continue;
    }
    if (parameter->is_inout) {
      const Value target = node.operands[next];
      const Value storage = operands[next++];
      const bool is_ours = storage.made_by<graph::Alloc>() != nullptr &&
                           storage.type().device == node.results[0].device;
      arguments.push_back(is_ours && !is_needed_after(target, node) ? storage : copy(target));
    } else {
      const graph::Type& type = node.results[results.size()];
      arguments.push_back(build_(graph::Alloc{type.dtype, type.shape, type.device}));
    }
    results.push_back(arguments.back());
  }
  const Bindings sizes =
      call.bind_sizes([&](int i) -> const graph::Type& { return node.operands[i].type(); });
  build_.set_origin(node.origin.empty() ? "kernel " + call.kernel : node.origin);
  for (size_t i = 0; i < arguments.size(); ++i) {
    require_same_layout(build_, substitute(call.definition->parameters[i]->shape, sizes),
                        arguments[i].shape());
  }
  build_.add(graph::Call{name_of(*call.definition), substitute(call.definition->sizes, sizes)},
             std::move(arguments));
  return results;
}

// A reader that stands before the call may yet be inlined into one that stands after it. And the
// host may hand a value on as it is.
bool KernelCaller::is_needed_after(Value value, const Node& call) {
  if (std::ranges::count(call.operands, value) > 1 ||
      std::ranges::count(function_.outputs, value, &graph::Output::value) > 0) {
    return true;
  }
  if (users_.empty()) users_ = graph::find_users(function_);
  std::vector<const Node*> readers = users_[value.node->position];
  std::erase_if(readers, [&](const Node* user) {
    return user == &call || std::ranges::count(user->operands, value) == 0;
  });
  std::unordered_set<const Node*> seen;
  while (!readers.empty()) {
    const Node& reader = *readers.back();
    readers.pop_back();
    if (reader.position >= call.position || reader.op.on_host()) return true;
    const bool is_done = reader.results.empty() || memory_.places.contains(reader.result());
    if (is_done || !seen.insert(&reader).second) continue;
    std::ranges::copy(users_[reader.position], std::back_inserter(readers));
  }
  return false;
}

// Numbered as fusion's own kernels are, and spelled so that any emitter can name a function so.
const std::string& KernelCaller::name_of(const kernel::Kernel& kernel) {
  const auto [entry, is_new] = names_.try_emplace(&kernel);
  if (!is_new) return entry->second;
  std::string& name = entry->second = str("{}_{}", kernel.name, kernels_.size());
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  if (std::isalpha(name[0]) == 0) name.insert(0, "kernel");
  kernels_.emplace(name, kernel).first->second.name = name;
  return name;
}

}  // namespace lissom::passes::fusion
