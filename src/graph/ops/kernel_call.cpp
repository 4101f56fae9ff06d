#include "graph/ops/kernel_call.h"

#include <algorithm>

#include "base/words.h"
#include "graph/call_conditions.h"
#include "graph/ops/rules.h"
#include "graph/ops/storage.h"
#include "kernel/checked_indices.h"
#include "kernel/effects.h"
#include "kernel/walk.h"

namespace lissom::graph {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::ExprKind;

// A longer block is a kernel of its own anyway, and fusion recurses through what it inlines.
constexpr size_t kLongestFormula = 256;

bool is_result(const Buffer& parameter) { return parameter->scope == kernel::Scope::Output; }

// Values have no layout, so a parameter can ask for no more than all storage has.
void check_layout(const kernel::BufferNode& parameter) {
  if (parameter.is_texture()) {
    fail("the parameter {} is a texture, which only a call after fusion takes", parameter.name);
  }
  if (parameter.strides != row_major_strides(parameter.shape)) {
    fail("the parameter {} must be row-major", parameter.name);
  }
  if (kStorageAlignment % parameter.alignment != 0) {
    fail("the parameter {} asks for align={}, and tensors are aligned to {} bytes", parameter.name,
         parameter.alignment, kStorageAlignment);
  }
}

void check_form(const Type& given, const kernel::BufferNode& parameter) {
  if (given.dtype == parameter.dtype && given.shape.size() == parameter.shape.size()) return;
  fail("the parameter {} takes {}, got {}", parameter.name, Type{parameter.dtype, parameter.shape},
       given);
}

}  // namespace

KernelCall KernelCall::of(kernel::Kernel kernel, Shape sizes) {
  auto definition = std::make_shared<const kernel::Kernel>(with_checked_indices(std::move(kernel)));
  return {.kernel = definition->name, .sizes = std::move(sizes), .definition = definition};
}

std::vector<Buffer> KernelCall::operand_parameters() const {
  std::vector<Buffer> taken = definition->parameters;
  std::erase_if(taken, [](const Buffer& each) { return is_result(each) && !each->is_inout; });
  return taken;
}

Bindings KernelCall::bind_sizes(const std::function<const Type&(int)>& type_of) const {
  Bindings values;
  const std::vector<Buffer> parameters = operand_parameters();
  for (int i = 0; i < std::ssize(parameters); ++i) {
    for (size_t axis = 0; axis < parameters[i]->shape.size(); ++axis) {
      const Dim& size = parameters[i]->shape[axis];
      if (size.is_symbol()) values.try_emplace(size, type_of(i).shape[axis]);
    }
  }
  Shape open = definition->sizes;
  std::erase_if(open, [&](const Dim& size) { return values.contains(size); });
  if (open.size() != sizes.size()) {
    fail("the operands leave the sizes {} of {} open, and sizes= gives {}", open, kernel, sizes);
  }
  for (size_t i = 0; i < open.size(); ++i) values[open[i]] = sizes[i];
  return values;
}

std::vector<Type> KernelCall::infer(TypeContext& cx) const {
  if (!definition) fail("there is no kernel named {}", kernel);
  const std::vector<Buffer> parameters = operand_parameters();
  if (cx.operand_count() != std::ssize(parameters)) {
    fail("{} takes {}, got {}", kernel, counted(parameters.size(), "operand"), cx.operand_count());
  }
  if (in_place && std::ranges::none_of(parameters, is_result)) {
    fail("{} has no inout parameter, so it updates nothing in place", kernel);
  }
  for (const Buffer& parameter : definition->parameters) check_layout(*parameter);
  for (int i = 0; i < cx.operand_count(); ++i) check_form(cx.operand(i), *parameters[i]);

  const Bindings values = bind_sizes([&](int i) -> const Type& { return cx.operand(i); });
  for (const Check& check : conditions_of_sizes(*definition, values)) {
    cx.require(check.condition, check.message, check.values);
  }
  for (int i = 0; i < cx.operand_count(); ++i) {
    require_equal(cx, substitute(parameters[i]->shape, values), cx.operand(i).shape,
                  str("the sizes of the parameter {} and of its operand", parameters[i]->name));
  }
  std::vector<Type> results;
  for (const Buffer& parameter : definition->parameters) {
    if (!is_result(parameter)) continue;
    results.push_back({parameter->dtype, substitute(parameter->shape, values)});
    require_nonnegative(cx, results.back().shape);
  }
  return results;
}

bool KernelCall::has_formula() const {
  const kernel::Block* block = definition->block();
  if (block == nullptr || block->stores.size() != 1 ||
      std::ranges::count_if(definition->parameters, is_result) != 1) {
    return false;
  }
  const kernel::Store& store = block->stores[0];
  Shape axes;
  for (size_t i = 0; i < store.indices.size(); ++i) {
    const Dim& index = store.indices[i];
    if (store.buffer->shape[i] == 1 && index == 0) continue;
    if (std::ranges::count(block->axes, index) == 0 || index.extent() != store.buffer->shape[i]) {
      return false;
    }
    axes.push_back(index);
  }
  return store.guard == 1 && std::ranges::is_permutation(axes, block->axes) &&
         post_order(*block).size() <= kLongestFormula;
}

bool KernelCall::reads_in_step(int operand) const {
  const Buffer parameter = operand_parameters()[operand];
  const kernel::Block& block = *definition->block();
  const kernel::Store& store = block.stores[0];
  return parameter->shape == store.buffer->shape &&
         std::ranges::all_of(post_order(block), [&](const Expr& node) {
           return node->buffer != parameter || node->dims == store.indices;
         });
}

Expr KernelCall::element(Operands& in, const Shape& at) const {
  if (!has_formula()) return {};
  const kernel::Store& store = definition->block()->stores[0];
  Bindings values = bind_sizes([&](int i) -> const Type& { return in.type(i); });
  for (const Expr& node : post_order(*definition->block())) {
    if (!node->binds_indices()) continue;
    for (const Dim& index : node->dims) {
      const Dim fresh = in.new_index(substitute(index.extent(), values));
      values[index] = fresh;
    }
  }
  for (size_t i = 0; i < at.size(); ++i) {
    if (store.indices[i] != 0) values[store.indices[i]] = at[i];
  }
  const std::vector<Buffer> parameters = operand_parameters();
  const auto read = [&](const Expr& node) {
    if (node->kind == ExprKind::Size) return kernel::size(node->dims[0], node.type().dtype);
    if (node->kind != ExprKind::Load) return node;
    Expr zero = kernel::integer(node.type(), 0);
    if (node->guard == 0) return zero;
    const auto operand = std::ranges::find(parameters, node->buffer) - parameters.begin();
    const Expr element = in.read(static_cast<int>(operand), node->dims);
    return choose(node->guard, as_stored(element, node.type().dtype), zero);
  };
  const Expr value = kernel::rewrite(
      store.value, {.dim = [&](const Dim& dim) { return substitute(dim, values); }, .expr = read});
  return cast(value, compute_type(value.type().dtype));
}

bool KernelCall::has_effect() const { return definition && !kernel::is_pure(*definition); }

}  // namespace lissom::graph
