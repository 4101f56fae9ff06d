#include "graph/verify.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/words.h"
#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/call_conditions.h"
#include "graph/graph.h"
#include "graph/kernel_calls.h"
#include "graph/ops/cache.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/regions.h"
#include "graph/ops/routines.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/texture.h"

namespace lissom::graph {
namespace {

using Bound = std::unordered_set<Dim>;
using Conditions = std::unordered_set<Dim>;

constexpr int kConstantAlignment = 64;

void verify_bound(const Shape& dims, const Bound& bound) {
  for (const Dim& dim : dims) {
    for (const Dim& symbol : symbols_in(dim)) {
      if (!bound.contains(symbol)) fail("nothing gives the size {} a value", symbol);
    }
  }
}

void declare(const Shape& symbols, Bound& bound) {
  for (const Dim& symbol : symbols) {
    if (!symbol.is_symbol() || symbol.is_index()) fail("{} is not a symbol for a size", symbol);
    if (!bound.insert(symbol).second) fail("{} has a value already", symbol);
  }
}

// `checked` holds the conditions of the checks that come before the call.
void verify_argument(Value argument, const kernel::BufferNode& parameter, const Bindings& sizes,
                     const Conditions& checked) {
  const auto same_size = [&](const Dim& a, const Dim& b) {
    return a == b || equal(a, b) == 1 || checked.contains(equal(a, b));
  };
  const auto* view = argument.made_by<View>();
  const bool is_constant = argument.made_by<Constant>() != nullptr;
  const bool is_writable = view != nullptr || argument.made_by<Alloc>() != nullptr;
  const bool is_given = argument.made_by<Input>() != nullptr || argument.node->op.on_host() ||
                        is_routine(argument.node->op);
  if (!is_constant && !is_writable && !is_given) {
    fail("the result of {} is not stored anywhere", argument.node->op.name());
  }
  if (parameter.scope == kernel::Scope::Output && !is_writable) {
    fail("a kernel cannot write to this {}", argument.node->op.name());
  }
  const int alignment = is_constant ? kConstantAlignment : kStorageAlignment;
  if (parameter.alignment > alignment) {
    fail("it asks for align={}, and its operand is aligned to {} bytes", parameter.alignment,
         alignment);
  }
  if (parameter.memory != argument.type().scope)
    fail("expected a {}, got a {}", parameter.memory, argument.type().scope);

  const Type expected{parameter.dtype, substitute(parameter.shape, sizes)};
  if (storage_type(argument.dtype()) != expected.dtype)
    fail("expected {}, got {}", expected, argument.type());
  const Shape given = view != nullptr ? view->strides : row_major_strides(argument.shape());
  const Shape wanted = substitute(parameter.strides, sizes);
  const bool is_flat = parameter.strides == Shape{1};
  const bool is_matrix = expected.rank() == 2 && argument.rank() > 2 && wanted[1] == 1 &&
                         same_size(expected.count(), argument.type().count());
  if ((is_flat || is_matrix) && same_size(kernel::span_of(expected.shape, wanted),
                                          kernel::span_of(argument.shape(), given))) {
    return;
  }
  if (!std::ranges::equal(expected.shape, argument.shape(), same_size)) {
    fail("expected {}, got {}", expected, argument.type());
  }
  for (int i = 0; i < expected.rank(); ++i) {
    if (expected.shape[i] != 1 && !same_size(wanted[i], given[i])) {
      fail("expected the strides {}, got {}", wanted, given);
    }
  }
}

// A decoder's cache may stand for one, since its rows do not change once a run has written them.
void verify_constant(Value argument, const Function& function) {
  const Value storage = storage_of(argument);
  const bool is_cache = storage.made_by<Alloc>() != nullptr &&
                        std::ranges::count(function.outputs, storage, &Output::value) > 0;
  if (!is_cache && argument.made_by<Constant>() == nullptr) fail("expected a constant");
}

void verify_call(const Node& node, const Call& call, const Function& function,
                 const Kernels& kernels, const Conditions& checked) {
  const auto found = kernels.find(call.kernel);
  if (found == kernels.end()) fail("there is no kernel named {}", call.kernel);
  const kernel::Kernel& kernel = found->second;
  if (node.operands.size() != kernel.parameters.size()) {
    fail("{} takes {}, got {}", call.kernel, counted(kernel.parameters.size(), "operand"),
         node.operands.size());
  }
  if (call.sizes.size() != kernel.sizes.size()) {
    fail("{} takes {}, got {}", call.kernel, counted(kernel.sizes.size(), "size"),
         call.sizes.size());
  }
  const Bindings sizes = bind_sizes(kernel, call.sizes);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    with_context(str("parameter {} of {}", kernel.parameters[i]->name, call.kernel), [&] {
      verify_argument(node.operands[i], *kernel.parameters[i], sizes, checked);
      if (kernel.parameters[i]->scope == kernel::Scope::Constant)
        verify_constant(node.operands[i], function);
    });
  }
  for (const auto& [culprit, check] : conditions_of_call(node, kernel)) {
    if (check.condition == 0) throw Error(fill_in(check.message, check.values));
  }
}

// Refuses a view whose first or last element lies outside the storage, whatever the sizes.
void verify_view(const View& view, Value storage) {
  if (storage.made_by<Alloc>() == nullptr) {
    fail("a view must be of an alloc, not of {}", storage.node->op.name());
  }
  if (std::ranges::any_of(view.shape, [](const Dim& size) { return prove_less(size, 1); })) return;
  const Dim count = storage.type().count();
  const Dim last = view.offset + kernel::span_of(view.shape, view.strides) - 1;
  for (const Dim& position : {view.offset, last}) {
    if (prove_less(position, 0) || prove_nonnegative(position - count)) {
      fail("the view reaches element {}, and its alloc has {}", position, count);
    }
  }
}

bool is_texture(Value value) { return value.type().scope == MemoryScope::Texture; }

void verify_textures(const Node& node, const Kernels& kernels) {
  for (const Type& result : node.results) {
    if (result.scope == MemoryScope::Texture)
      kernel::check_texture_shape(result.dtype, result.shape);
  }
  const auto* call = node.op.as<Call>();
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (!is_texture(node.operands[i])) continue;
    if (call == nullptr) fail("only a call takes a texture");
    const bool is_written = kernels.at(call->kernel).parameters[i]->scope == kernel::Scope::Output;
    if (is_written && std::ranges::count(node.operands, node.operands[i]) > 1)
      fail("a texture that a call writes can be only one of its operands");
  }
}

void verify_function(const Function& function, Bound& bound, const Kernels& kernels);

void verify_symbols(const Op& op, Bound& bound, const Kernels& kernels) {
  // Only a narrow may use the symbols that it binds.
  const bool binds_first = op.as<Narrow>() != nullptr;
  if (binds_first) declare(symbols_bound_by(op), bound);
  verify_bound(sizes_in(op), bound);
  if (!binds_first) declare(symbols_bound_by(op), bound);

  const Regions* regions = regions_of(op);
  if (regions == nullptr) return;
  const Shape index = op.as<Loop>() != nullptr ? op.as<Loop>()->index.all : Shape();
  declare(index, bound);
  for (const auto& region : *regions) verify_function(*region, bound, kernels);
  for (const Dim& symbol : index) bound.erase(symbol);
}

// The Builder has applied the type rules and kept the order; these are the rules that it cannot
// see from one node.
void verify_node(const Node& node, const Function& function, Bound& bound, const Kernels& kernels,
                 Conditions& checked) {
  verify_symbols(node.op, bound, kernels);
  if (const auto* view = node.op.as<View>()) verify_view(*view, node.operands[0]);
  if (const auto* call = node.op.as<Call>()) verify_call(node, *call, function, kernels, checked);
  verify_textures(node, kernels);
  if (const auto* check = node.op.as<Check>()) checked.insert(check->condition);
  const auto* written = node.op.as<KernelCall>();
  if (written != nullptr && !kernels.contains(written->kernel)) {
    fail("there is no kernel named {}", written->kernel);
  }
}

template <class Work>
void blame(const Node& node, const Work& work) {
  try {
    work();
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    const std::string where = str("operation {} ({})", node.position, spelling(node.op));
    throw NodeError(str("{}: {}", node.origin.empty() ? where : node.origin, error.what()), node);
  }
}

void verify_function(const Function& function, Bound& bound, const Kernels& kernels) {
  Conditions checked;
  for (const auto& node : function.nodes) {
    blame(*node, [&] { verify_node(*node, function, bound, kernels, checked); });
  }
  for (const auto& [name, value] : function.outputs) {
    if (is_texture(value))
      blame(*value.node, [] { fail("a texture cannot be returned; copy it to a buffer"); });
  }
  verify_kernel_calls(function);
  for (const auto& node : function.nodes) {
    for (const Dim& symbol : symbols_bound_by(node->op)) bound.erase(symbol);
  }
}

void bind_input(const Input& input, bool is_plain, Bound& bound) {
  for (const Dim& size : input.shape) {
    if (size.is_constant() && size.value() >= kUnknownSize) continue;
    if (!is_plain || !size.is_symbol() || size.range().min < 0) {
      fail("the size {} of input \"{}\" is neither a count nor {}", size, input.label,
           is_plain ? "a symbol for one" : "unknown");
    }
    bound.insert(size);
  }
}

// Outputs may share a name, since ONNX can list one value twice.
void verify_input_names(const Function& function) {
  std::set<std::string_view> names;
  for (const Value& input : function.inputs) {
    const std::string& name = input.made_by<Input>()->label;
    if (!names.insert(name).second) fail("two inputs are named \"{}\"", name);
  }
}

// Caches of one name are one storage. Fusion holds their sizes against each other.
void verify_caches(const Function& function, bool is_main) {
  std::map<std::string_view, const Cache*> first;
  for_each_node(function, [&](const Node& node) {
    const auto* cache = node.op.as<Cache>();
    if (cache == nullptr) return;
    blame(node, [&] {
      if (!is_main || !function.has(node.result()))
        fail("a cache must stand in the main graph, outside any region");
      const Cache& other = *first.try_emplace(cache->label, cache).first->second;
      if (other.stored != cache->stored || other.shape.size() != cache->shape.size()) {
        fail("the cache \"{}\" is stored as {} of rank {} already", cache->label, other.stored,
             other.shape.size());
      }
    });
  });
}

void verify_graph(const Function& function, const Module& module) {
  verify_input_names(function);
  Bound bound;
  for (const Value& input : function.inputs) {
    try {
      bind_input(*input.made_by<Input>(), input.type().is_plain(), bound);
    } catch (const Error& error) {
      throw NodeError(error.what(), *input.node);
    }
  }
  verify_function(function, bound, module.kernels);
  verify_caches(function, &function == &module.main);
  for_each_node(function, [&](const Node& node) {
    blame(node, [&] {
      if (function.purity == Purity::Pure && node.op.has_effect()) {
        fail("it is impure, and the graph {} is not", function.name);
      }
      const auto* invoke = node.op.as<Invoke>();
      if (invoke != nullptr && !module.functions.contains(invoke->graph)) {
        fail("there is no graph named {}", invoke->graph);
      }
    });
  });
}

}  // namespace

void verify(const Module& module) {
  for (const auto& [name, kernel] : module.kernels) {
    if (name != kernel.name) fail("the kernel {} is listed as {}", kernel.name, name);
    kernel::verify(kernel);
  }
  verify_graph(module.main, module);
  for (const auto& [name, function] : module.functions) verify_graph(*function, module);
}

}  // namespace lissom::graph
