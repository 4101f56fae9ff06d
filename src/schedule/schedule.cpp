#include "schedule/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"
#include "kernel/work.h"
#include "passes/passes.h"
#include "schedule/cpu/templates.h"
#include "schedule/generic.h"
#include "schedule/gpu/attention/attention.h"
#include "schedule/gpu/simt.h"
#include "schedule/gpu/tensor_core/contraction.h"
#include "schedule/routines/routines.h"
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
    const bool is_known = constant != nullptr && !is_coded(constant->value.dtype()) &&
                          node.operands[i].shape() == kernel.parameters[i]->shape;
    task.constants.push_back(is_known ? std::optional(constant->value) : std::nullopt);
  }
  std::optional<Scheduled> scheduled = preferred ? preferred(task) : std::nullopt;
  for (const Template attempt : templates_for(target)) {
    if (!scheduled) scheduled = attempt(task);
  }
  if (!scheduled) bug("no template takes @{}", kernel.name);
  scheduled->kernel.work = kernel::work_of(*kernel.block(), task.allows_tf32);
  return *std::move(scheduled);
}

std::vector<Value> arguments_of(const Scheduled& scheduled, graph::Builder& build,
                                const std::vector<Value>& operands) {
  std::vector<Value> arguments;
  for (const auto& argument : scheduled.arguments) {
    const int* position = std::get_if<int>(&argument);
    arguments.push_back(position != nullptr ? operands[*position]
                                            : build(graph::Constant{std::get<Tensor>(argument)}));
  }
  return arguments;
}

Value schedule_routine(const routines::Site& site, const Node& node, const std::vector<Value>& in) {
  const graph::Type& type = node.results[0];
  if (type.count() == 0) return site.build(graph::Alloc{type.dtype, type.shape});
  if (const auto* scan = node.op.as<graph::Scan>()) return routines::scan(site, *scan, in[0]);
  if (const auto* sort = node.op.as<graph::Sort>()) return routines::sort(site, *sort, in[0]);
  return routines::scatter(site, *node.op.as<graph::Scatter>(), in[0], in[1], in[2]);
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
  std::vector<const Node*> calls;
  std::unordered_map<const Node*, size_t> numbers;
  graph::for_each_node(module.main, [&](const Node& node) {
    if (block_called_by(node, module) == nullptr) return;
    numbers[&node] = calls.size();
    calls.push_back(&node);
  });
  std::vector<Scheduled> results(calls.size());
  std::vector<std::string> texts(calls.size());
  parallel_for(calls.size(), [&](size_t i) {
    results[i] =
        schedule_call(*calls[i], *block_called_by(*calls[i], module), target, likely, preferred);
    texts[i] = text::print(results[i].kernel);
  });

  KernelTable table(module.kernels);
  const auto add_kernel = [&](const kernel::Kernel& kernel) {
    return table.add(kernel, text::print(kernel));
  };
  const graph::Pass call_loops = [&](const graph::Function& function) {
    const auto copy = [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
      if (is_routine(node.op)) {
        return std::vector{schedule_routine({build, target, add_kernel}, node, operands)};
      }
      const auto found = numbers.find(&node);
      if (found == numbers.end())
        return results_of(build.add(with_regions(node.op, call_loops), std::move(operands)));
      Scheduled& scheduled = results[found->second];
      std::string name = table.add(std::move(scheduled.kernel), texts[found->second]);
      return results_of(build.add(Call{std::move(name), node.op.as<Call>()->sizes},
                                  arguments_of(scheduled, build, operands)));
    };
    return passes::remove_dead_code(copy_nodes(function, copy));
  };
  graph::Function main = call_loops(module.main);
  return {std::move(main), std::move(table.kernels), module.metadata};
}

}  // namespace lissom::schedule
