#include "schedule/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/placement.h"
#include "kernel/walk.h"
#include "passes/passes.h"
#include "schedule/packed_weights.h"
#include "schedule/placement.h"
#include "schedule/routines/routines.h"
#include "schedule/settled.h"
#include "schedule/tiles/expand.h"
#include "text/text.h"

namespace lissom::schedule {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using kernel::Expr;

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

Task task_for(const Node& node, const kernel::Kernel& kernel, const kernel::Target& target,
              const Bindings& likely) {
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
  return task;
}

// `block` is the text of the task's kernel.
std::string name_of(const Task& task, std::string block) {
  for (const Dim& size : task.kernel.sizes) block += str(" {}", task.estimate(size));
  for (const auto& constant : task.constants) block += constant ? 'c' : 'v';
  return str("{:016x}", std::hash<std::string>()(str("{} {}", block, task.allows_tf32)));
}

// A program holds a constant row-major and aligned. One that a kernel reads unpacked, such as a
// table of embeddings, would otherwise be copied for each plan.
void align_large_constants(const Task& task, Scheduled& scheduled) {
  constexpr int64_t kLargeBytes = 1 << 16;
  for (auto& argument : scheduled.arguments) {
    const int* position = std::get_if<int>(&argument);
    if (position == nullptr || *position == Scheduled::kScratch) continue;
    const std::optional<Tensor>& source = task.constants[*position];
    if (!source || source->bytes() < kLargeBytes || task.kernel.parameters[*position]->is_texture())
      continue;
    if (source->is_dense() && reinterpret_cast<uintptr_t>(source->data()) % 64 == 0) continue;
    std::vector<int64_t> recipe = {-1};
    for (const auto* sizes : {&source->shape(), &source->strides()}) {
      recipe.insert(recipe.end(), sizes->begin(), sizes->end());
    }
    argument = task.packed->get(*source, std::move(recipe), [&] {
      Tensor copy(source->dtype(), source->shape());
      copy.copy_from(*source);
      return copy;
    });
  }
}

std::vector<Value> arguments_of(const Scheduled& scheduled, const kernel::Kernel& kernel,
                                graph::Builder& build, const std::vector<Value>& operands,
                                Value scratch) {
  std::vector<Value> arguments;
  for (const auto& argument : scheduled.arguments) {
    const int* position = std::get_if<int>(&argument);
    if (position == nullptr) {
      const MemoryScope scope = kernel.parameters[arguments.size()]->memory;
      arguments.push_back(build(graph::Constant{std::get<Tensor>(argument), scope}));
    } else {
      arguments.push_back(*position == Scheduled::kScratch ? scratch : operands[*position]);
    }
  }
  return arguments;
}

graph::Alloc scratch_for(const Scheduled& scheduled, const Node& call,
                         const kernel::Kernel& block) {
  const Bindings sizes = bind_sizes(block, call.op.as<Call>()->sizes);
  return {DType::F32, {substitute(scheduled.scratch, sizes)}, placement_of_call(call, block)};
}

Value schedule_routine(const routines::Site& site, const Node& node, const std::vector<Value>& in) {
  const graph::Type& type = node.results[0];
  if (type.count() == 0) return site.alloc(type.dtype, type.shape);
  if (const auto* scan = node.op.as<graph::Scan>()) return routines::scan(site, *scan, in[0]);
  if (const auto* sort = node.op.as<graph::Sort>()) return routines::sort(site, *sort, in[0]);
  return routines::scatter(site, *node.op.as<graph::Scatter>(), in[0], in[1], in[2]);
}

// Names kernels after their templates, and gives equal ones the same name.
class KernelTable {
 public:
  // Kernels that are loops already stay as they were written, but for their tile operations.
  KernelTable(const graph::Kernels& given, const kernel::Target& target) {
    for (const auto& [name, kernel] : given) {
      if (kernel.block() != nullptr) continue;
      const kernel::Target& own = kernel.thread == 0 ? target_for(DeviceKind::Cpu, target) : target;
      kernels.emplace(name, expand_tiles(kernel, own));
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

class Scheduler::State {
 public:
  State(const graph::Module& module, kernel::Target target, Settings settings)
      : module_(module),
        target_(std::move(target)),
        settings_(std::move(settings)),
        table_(module.kernels, target_) {
    graph::for_each_node(module.main, [&](const Node& node) {
      if (block_called_by(node, module) == nullptr) return;
      numbers_[&node] = calls_.size();
      calls_.push_back({&node});
    });
  }

  Result run(const Bindings& likely, const Choices& choices) {
    std::vector<Candidate*> chosen(calls_.size());
    ProgressStage stage("scheduling", std::ssize(calls_));
    parallel_for(calls_.size(), [&](size_t i) {
      chosen[i] = &choose(calls_[i], likely, choices);
      stage.advance();
    });

    Result result = {{call_loops(module_.main, chosen), {}, module_.metadata}};
    for (const auto& [name, kernel] : module_.kernels) {
      if (kernel.block() == nullptr) result.module.kernels.emplace(name, table_.kernels.at(name));
    }
    for (const auto& [name, count] : graph::count_calls(result.module.main)) {
      result.module.kernels.try_emplace(name, table_.kernels.at(name));
    }
    for (const Candidate* candidate : chosen) result.sites.push_back(candidate->site);
    return result;
  }

 private:
  struct Candidate {
    Scheduled scheduled;  // Its kernel moves to the table, and then the site has its name.
    std::string text;
    Site site;
  };

  struct BlockCall {
    const Node* node;
    kernel::Kernel block;
    std::string text;
    std::map<std::pair<std::string, int>, Candidate> candidates;  // By task and choice.
  };

  Candidate& choose(BlockCall& call, const Bindings& likely, const Choices& choices) {
    const Node& node = *call.node;
    if (call.text.empty()) {
      call.block = without_unit_axes(*block_called_by(node, module_));
      kernel::Kernel unnamed = call.block;
      unnamed.name = "block";
      call.text = text::print(unnamed);
    }
    const kernel::Target& target = target_for(placement_of_call(node, call.block), target_);
    Task task = task_for(node, call.block, target, likely);
    task.allows_tf32 = target.is_gpu() && settings_.allows_tf32 && settings_.allows_tf32(node);
    task.packed = &packed_;
    task.is_decoder = settings_.is_decoder;
    if (task.is_decoder) task.settled = settled_parts(module_, node, call.block);
    const std::string name = name_of(task, call.text + target.name);
    if (choices.contains(name)) task.choice = choices.at(name);
    const auto key = std::pair(name, task.choice);
    if (call.candidates.contains(key)) return call.candidates.at(key);

    Scheduled scheduled = schedule_task(task, settings_.preferred);
    align_large_constants(task, scheduled);
    Site site = {name, "", node.origin, scheduled.choices, scheduled.description};
    std::string text = text::print(scheduled.kernel);
    return call.candidates[key] = {std::move(scheduled), std::move(text), std::move(site)};
  }

  graph::Function call_loops(const graph::Function& function, std::span<Candidate* const> chosen) {
    const auto add_kernel = [&](const kernel::Kernel& kernel) {
      return table_.add(kernel, text::print(kernel));
    };
    const graph::Pass in_region = [&](const graph::Function& region) {
      return call_loops(region, chosen);
    };
    const auto copy = [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
      if (is_routine(node.op)) {
        const graph::Placement device = node.results[0].device;
        const routines::Site site = {build, target_for(device, target_), add_kernel, device};
        return std::vector{schedule_routine(site, node, operands)};
      }
      const auto found = numbers_.find(&node);
      if (found == numbers_.end())
        return results_of(build.add(with_regions(node.op, in_region), std::move(operands)));
      auto& [scheduled, text, site] = *chosen[found->second];
      if (site.kernel.empty())
        site.kernel = table_.add(std::move(scheduled.kernel), std::exchange(text, {}));
      const Shape& sizes = node.op.as<Call>()->sizes;
      Value scratch;
      if (scheduled.before) {
        scratch = build(scratch_for(scheduled, node, calls_[found->second].block));
        build.add(
            Call{add_kernel(scheduled.before->kernel), sizes},
            arguments_of(*scheduled.before, scheduled.before->kernel, build, operands, scratch));
      }
      return results_of(build.add(
          Call{site.kernel, sizes},
          arguments_of(scheduled, table_.kernels.at(site.kernel), build, operands, scratch)));
    };
    return passes::remove_dead_code(copy_nodes(function, copy));
  }

  const graph::Module& module_;
  kernel::Target target_;
  Settings settings_;
  std::vector<BlockCall> calls_;
  std::unordered_map<const Node*, size_t> numbers_;
  KernelTable table_;
  PackedWeights packed_;
};

Scheduler::Scheduler(const graph::Module& module, const kernel::Target& target, Settings settings)
    : state_(std::make_unique<State>(module, target, std::move(settings))) {}

Scheduler::~Scheduler() = default;

Scheduler::Result Scheduler::run(const Bindings& likely, const Choices& choices) {
  return state_->run(likely, choices);
}

}  // namespace lissom::schedule
