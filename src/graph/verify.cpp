#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/graph.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"

namespace lissom::graph {
namespace {

using Symbols = std::unordered_set<Dim>;

void verify_bound(const Shape& dims, const Symbols& bound) {
  for (const Dim& dim : dims) {
    for (const Dim& symbol : symbols_in(dim)) {
      if (!bound.contains(symbol)) fail("no input gives the size {} a value", symbol);
    }
  }
}

void verify_symbols(const Op& op, const Symbols& bound) {
  for (const Fields::Named& named : op.fields().all) {
    if (const auto* dim = std::get_if<Dim*>(&named.field)) verify_bound({**dim}, bound);
    if (const auto* dims = std::get_if<Shape*>(&named.field)) verify_bound(**dims, bound);
  }
}

bool same_size(const Dim& a, const Dim& b) { return a == b || equal(a, b) == 1; }

void verify_argument(Value argument, const kernel::BufferNode& parameter, const Bindings& sizes) {
  const auto* view = argument.made_by<View>();
  const bool is_constant = argument.made_by<Constant>() != nullptr;
  const bool is_writable = view != nullptr || argument.made_by<Alloc>() != nullptr;
  if (!is_constant && !is_writable && argument.made_by<Input>() == nullptr) {
    fail("the result of {} is not stored anywhere", argument.node->op.name());
  }
  if (parameter.scope == kernel::Scope::Output && !is_writable) {
    fail("a kernel cannot write to this {}", argument.node->op.name());
  }
  if (parameter.scope == kernel::Scope::Constant && !is_constant) fail("expected a constant");

  const Type expected{parameter.dtype, substitute(parameter.shape, sizes)};
  if (argument.dtype() != expected.dtype) fail("expected {}, got {}", expected, argument.type());
  const Shape given = view != nullptr ? view->strides : row_major_strides(argument.shape());
  const bool is_flat = parameter.strides == Shape{1};
  if (is_flat && same_size(expected.shape[0], kernel::span_of(argument.shape(), given))) return;
  if (!std::ranges::equal(argument.shape(), expected.shape, same_size)) {
    fail("expected {}, got {}", expected, argument.type());
  }
  const Shape wanted = substitute(parameter.strides, sizes);
  for (int i = 0; i < expected.rank(); ++i) {
    if (expected.shape[i] != 1 && !same_size(wanted[i], given[i])) {
      fail("expected the strides {}, got {}", wanted, given);
    }
  }
}

void verify_call(const Node& node, const Call& call, const Kernels& kernels) {
  const auto found = kernels.find(call.kernel);
  if (found == kernels.end()) fail("there is no kernel named {}", call.kernel);
  const kernel::Kernel& kernel = found->second;
  if (node.operands.size() != kernel.parameters.size()) {
    fail("{} takes {} operands, got {}", call.kernel, kernel.parameters.size(),
         node.operands.size());
  }
  if (call.sizes.size() != kernel.sizes.size()) {
    fail("{} takes {} sizes, got {}", call.kernel, kernel.sizes.size(), call.sizes.size());
  }
  Bindings sizes;
  for (size_t i = 0; i < call.sizes.size(); ++i) sizes[kernel.sizes[i]] = call.sizes[i];
  for (size_t i = 0; i < node.operands.size(); ++i) {
    with_context(str("parameter {} of {}", kernel.parameters[i]->name, call.kernel),
                 [&] { verify_argument(node.operands[i], *kernel.parameters[i], sizes); });
  }
}

// The Builder has applied the type rules and kept the order; these are the rules that it cannot
// see from one node.
void verify_node(const Node& node, const Symbols& bound, const Kernels& kernels) {
  verify_symbols(node.op, bound);
  if (node.op.as<View>() != nullptr && node.operands[0].made_by<Alloc>() == nullptr) {
    fail("a view must be of an alloc, not of {}", node.operands[0].node->op.name());
  }
  if (const auto* call = node.op.as<Call>()) verify_call(node, *call, kernels);
}

// Outputs may share a name, since ONNX can list one value twice.
void verify_input_names(const Function& function) {
  std::set<std::string_view> names;
  for (const Value& input : function.inputs) {
    const std::string& name = input.made_by<Input>()->label;
    if (!names.insert(name).second) fail("two inputs are named \"{}\"", name);
  }
}

}  // namespace

void verify(const Module& module) {
  for (const auto& [name, kernel] : module.kernels) {
    if (name != kernel.name) fail("the kernel {} is listed as {}", kernel.name, name);
    kernel::verify(kernel);
  }
  verify_input_names(module.main);
  Symbols bound;
  for (const Value& input : module.main.inputs) {
    bound.insert(input.shape().begin(), input.shape().end());
  }
  for (const auto& node : module.main.nodes) {
    const std::string where = str("operation {} ({})", node->position, node->op.name());
    with_context(node->origin.empty() ? where : node->origin,
                 [&] { verify_node(*node, bound, module.kernels); });
  }
}

}  // namespace lissom::graph
