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
      fail("output \"{}\" is not an alloc of its own, as it must be in a graph that has allocs",
           name);
    }
    outputs.push_back(value);
  }
  plan_stretch(draft, main.nodes, main.inputs, outputs);
}

}  // namespace

runtime::Program make_program(const graph::Module& module, const kernel::Target& target, Code code,
                              const std::unordered_map<Dim, Dim>& likely) {
  Draft draft{module.kernels, target, likely, std::move(code)};
  runtime::Program& program = draft.program;
  program = {.device = target.device,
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
  (needs_script(module.main) ? plan_script : plan_whole)(draft, module.main);
  return std::move(program);
}

}  // namespace lissom::plan
