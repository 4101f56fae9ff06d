#include "interpret/interpret.h"

#include "base/error.h"
#include "graph/ops/sources.h"
#include "runtime/binding.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

void require_numbers(const std::string& name, const graph::Type& type) {
  if (!type.form.is_tensor() || type.dtype == DType::String) {
    fail("\"{}\" is {}, and the interpreter takes and gives only tensors of numbers", name, type);
  }
}

}  // namespace

Outputs interpret_module(const graph::Module& module, const NamedValues& arrays) {
  std::vector<runtime::Port> ports;
  for (const graph::Value input : module.main.inputs) {
    const std::string& name = input.made_by<graph::Input>()->label;
    require_numbers(name, input.type());
    ports.push_back({name, input.dtype(), input.shape(), input.type().form});
  }
  for (const auto& [name, value] : module.main.outputs) require_numbers(name, value.type());

  const NamedValues given = fit_to_ports(ports, arrays, "input");
  std::vector<Tensor> inputs;
  for (const runtime::Object& input : match_objects(ports, as_arguments(given))) {
    inputs.push_back(input.tensor);
  }
  Outputs outputs;
  for (Tensor& output : interpret::run(module, inputs)) {
    outputs.emplace_back(module.main.outputs[outputs.size()].name,
                         runtime::Object::of(std::move(output)));
  }
  return outputs;
}

}  // namespace lissom::tools
