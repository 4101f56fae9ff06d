#include "plan/plan.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "plan/script.h"
#include "plan/stretch.h"

namespace lissom::plan {
namespace {

using graph::Value;

runtime::Port port_for(const std::string& name, const graph::Type& type) {
  return {name, type.dtype, type.shape, type.form};
}

bool needs_script(const graph::Function& main) {
  return std::ranges::any_of(main.nodes, [](const auto& node) {
    if (!node->results.empty() && node->results[0].device == DeviceKind::Cpu) return true;
    if (node->op.template as<graph::Input>() == nullptr) return node->op.on_host();
    return !node->results[0].is_plain() || node->results[0].dtype == DType::String;
  });
}

// Kernels write straight into the caller's arrays.
void plan_whole(Draft& draft, const graph::Function& main) {
  std::vector<Value> outputs;
  std::unordered_set<Value> taken;
  for (const auto& [name, value] : main.outputs) {
    if (value.made_by<graph::Alloc>() == nullptr || !taken.insert(value).second) {
      fail("{}: output \"{}\" is not an alloc of its own, as it must be in a graph that has allocs",
           value.node->origin, name);
    }
    outputs.push_back(value);
  }
  plan_stretch(draft, main.nodes, main.inputs, outputs);
}

runtime::Program without_steps(const graph::Module& module, const kernel::Target& target) {
  runtime::Program program = {.device = target.device,
                              .target = target.name,
                              .architecture = target.architecture,
                              .metadata = module.metadata};
  for (const Value value : module.main.inputs) {
    const graph::Input& input = *value.made_by<graph::Input>();
    program.inputs.push_back(port_for(input.label, value.type()));
    program.inputs.back().has_default = input.has_default;
  }
  for (const auto& [name, value] : module.main.outputs) {
    program.outputs.push_back(port_for(name, value.type()));
  }
  return program;
}

// A script holds one plan after the other, and jumps over all but one.
void plan_guarded_script(Draft& draft, const graph::Function& main, const Dim& guard,
                         std::vector<size_t>& exits) {
  constexpr auto kJump = runtime::Instruction::Kind::Jump;
  auto& script = draft.program.script;
  const int slots = draft.program.slots;
  const size_t skip = script.size();
  if (guard != 1) script.push_back({.kind = kJump, .sizes = {guard}});
  plan_script(draft, main);
  draft.program.slots = std::max(draft.program.slots, slots);
  if (guard != 1) {
    exits.push_back(script.size());
    script.push_back({.kind = kJump, .sizes = {0}});
    script[skip].number = static_cast<int>(script.size());
  }
  for (const size_t exit : exits) script[exit].number = static_cast<int>(script.size());
}

}  // namespace

runtime::Program make_program(const graph::Module& module, const kernel::Target& target, Code code,
                              const Bindings& likely) {
  Draft draft{module.kernels, target, likely, std::move(code), without_steps(module, target)};
  (needs_script(module.main) ? plan_script : plan_whole)(draft, module.main);
  return std::move(draft.program);
}

runtime::Program make_program(std::span<const Variant> variants, const kernel::Target& target,
                              Code code) {
  const Variant& first = variants.front();
  if (variants.size() == 1)
    return make_program(first.module, target, std::move(code), first.likely);

  graph::Kernels kernels;
  Bindings likely;
  Draft draft{kernels, target, likely, std::move(code), without_steps(first.module, target)};
  runtime::Program& program = draft.program;
  std::vector<size_t> exits;
  for (const Variant& variant : variants) {
    kernels = variant.module.kernels;
    likely = variant.likely;
    runtime::Plan plan = {.shapes = variant.shapes,
                          .guard = variant.guard,
                          .first_step = static_cast<int>(program.steps.size()),
                          .first_buffer = static_cast<int>(program.buffers.size())};
    if (needs_script(variant.module.main)) {
      plan_guarded_script(draft, variant.module.main, variant.guard, exits);
    } else {
      plan_whole(draft, variant.module.main);
    }
    plan.end_step = static_cast<int>(program.steps.size());
    plan.end_buffer = static_cast<int>(program.buffers.size());
    program.plans.push_back(std::move(plan));
  }
  return std::move(program);
}

}  // namespace lissom::plan
