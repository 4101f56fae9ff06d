#include "schedule/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"
#include "passes/passes.h"
#include "schedule/cpu/templates.h"
#include "schedule/generic.h"
#include "schedule/gpu/attention/attention.h"
#include "schedule/gpu/simt.h"
#include "schedule/gpu/tensor_core/contraction.h"
#include "text/text.h"

namespace lissom::schedule {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using kernel::Expr;

// The first that takes a block schedules it; the last takes any.
std::vector<Template> templates_for(const kernel::Target& target) {
  if (target.is_gpu()) {
    return {
        gpu::attention, tensor_core::schedule_contraction, simt::schedule_contraction, gpu::rows,
        gpu::map,
    };
  }
  return {
      cpu::winograd, cpu::contraction, cpu::depthwise, cpu::attention, cpu::rows, cpu::map,
  };
}

// Templates need not think of axes that have one position.
kernel::Kernel without_unit_axes(kernel::Kernel kernel) {
  Bindings zero;
  const auto note = [&](const Shape& indices) {
    for (const Dim& index : indices) {
      if (index.extent() == 1) zero[index] = 0;
    }
  };
  note(kernel.block()->axes);
  for (const Expr& node : post_order(*kernel.block())) {
    if (node->kind == kernel::ExprKind::Reduce) note(node->dims);
  }
  if (zero.empty()) return kernel;
  const auto drop_zeros = [](const Expr& node) {
    if (node->kind != kernel::ExprKind::Reduce) return node;
    kernel::ExprNode shorter = *node;
    std::erase(shorter.dims, 0);
    return Expr(std::move(shorter));
  };
  kernel.body = kernel::rewrite(
      kernel.body,
      {.dim = [&](const Dim& dim) { return substitute(dim, zero); }, .expr = drop_zeros});
  std::erase(std::get<kernel::Block>(kernel.body[0]).axes, 0);
  return kernel;
}

const kernel::Kernel* block_called_by(const Node& node, const graph::Module& module) {
  const auto* call = node.op.as<Call>();
  if (call == nullptr) return nullptr;
  const kernel::Kernel& kernel = module.kernels.at(call->kernel);
  return kernel.block() != nullptr ? &kernel : nullptr;
}

Scheduled schedule_call(const Node& node, const kernel::Kernel& original,
                        const kernel::Target& target, const Bindings& likely,
                        const Preference& preferred) {
  const kernel::Kernel kernel = without_unit_axes(original);
  Task task = {kernel, target};
  for (size_t i = 0; i < kernel.sizes.size(); ++i) {
    const int64_t size = evaluate(node.op.as<Call>()->sizes[i], likely);
    const Range range = kernel.sizes[i].range();
    task.likely[kernel.sizes[i]] = std::clamp(std::max<int64_t>(size, 1), range.min, range.max);
  }
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const auto* constant = node.operands[i].made_by<graph::Constant>();
    const bool is_known =
        constant != nullptr && node.operands[i].shape() == kernel.parameters[i]->shape;
    task.constants.push_back(is_known ? std::optional(constant->value) : std::nullopt);
  }
  if (auto scheduled = preferred ? preferred(task) : std::nullopt) return *std::move(scheduled);
  for (const Template attempt : templates_for(target)) {
    if (auto scheduled = attempt(task)) return *std::move(scheduled);
  }
  bug("no template takes @{}", kernel.name);
}

// Names kernels after their templates, and gives equal ones the same name.
class KernelTable {
 public:
  // Kernels that are loops already stay as they were written.
  explicit KernelTable(const graph::Kernels& given) {
    for (const auto& [name, kernel] : given) {
      if (kernel.block() == nullptr) kernels.emplace(name, kernel);
    }
  }

  std::string add(kernel::Kernel kernel, const std::string& text) {
    std::string& name = names_[text];
    for (size_t number = kernels.size(); name.empty(); ++number) {
      const std::string candidate = str("{}_{}", kernel.name, number);
      if (!kernels.contains(candidate)) name = candidate;
    }
    kernel.name = name;
    kernels.try_emplace(name, std::move(kernel));
    return name;
  }

  graph::Kernels kernels;

 private:
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace

graph::Module schedule(const graph::Module& module, const kernel::Target& target,
                       const Bindings& likely, const Preference& preferred) {
  const auto& nodes = module.main.nodes;
  std::vector<Scheduled> results(nodes.size());
  std::vector<std::string> texts(nodes.size());
  parallel_for(nodes.size(), [&](size_t i) {
    if (const kernel::Kernel* block = block_called_by(*nodes[i], module)) {
      results[i] = schedule_call(*nodes[i], *block, target, likely, preferred);
      texts[i] = text::print(results[i].kernel);
    }
  });

  KernelTable table(module.kernels);
  graph::Builder build(module.main.name);
  std::vector<Value> copies(nodes.size());
  for (const auto& node : nodes) {
    build.set_origin(node->origin);
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copies[operand.node->position]);
    if (block_called_by(*node, module) == nullptr) {
      copies[node->position] = build.add(node->op, std::move(operands)).result();
      continue;
    }
    Scheduled& scheduled = results[node->position];
    std::vector<Value> arguments;
    for (const auto& argument : scheduled.arguments) {
      const int* position = std::get_if<int>(&argument);
      arguments.push_back(position != nullptr ? operands[*position]
                                              : build(graph::Constant{std::get<Tensor>(argument)}));
    }
    std::string name = table.add(std::move(scheduled.kernel), texts[node->position]);
    build.add(Call{std::move(name), node->op.as<Call>()->sizes}, std::move(arguments));
  }
  std::vector<graph::Output> outputs = module.main.outputs;
  for (graph::Output& output : outputs) output.value = copies[output.value.node->position];
  return {passes::remove_dead_code(std::move(build).finish(std::move(outputs))),
          std::move(table.kernels), module.metadata};
}

}  // namespace lissom::schedule
