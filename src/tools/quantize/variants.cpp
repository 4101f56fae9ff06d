#include "tools/quantize/variants.h"

#include "base/parallel.h"
#include "driver/compile.h"
#include "driver/likely_sizes.h"
#include "emit/emit.h"
#include "plan/plan.h"
#include "text/text.h"

namespace lissom::tools::quantize {

// All variants must draw the same random numbers.
Variants::Variants(const Settings& settings)
    : import_{.seed = settings.compiler.seed.value_or(0),
              .equal_names = settings.compiler.equal_names},
      load_(settings.load) {
  if (settings.compiler.operators.empty()) return;
  import_.operators =
      std::make_shared<const graph::Module>(text::load_library(settings.compiler.operators));
}

std::vector<graph::Type> Variants::types_of(onnx::Model model,
                                            const std::vector<std::string>& names) const {
  model.graph.outputs = names;
  const graph::Module module = onnx::import_model(model, import_);
  std::vector<graph::Type> types;
  types.reserve(names.size());
  for (const graph::Output& output : module.main.outputs) types.push_back(output.value.type());
  return types;
}

runtime::Model Variants::compile(const onnx::Model& model) {
  const kernel::Target target = driver::target_of({});
  const graph::Module module = driver::lower(onnx::import_model(model, import_), {});

  std::vector<std::pair<const kernel::Kernel*, std::string*>> all;
  std::vector<size_t> missing;
  for (const auto& [name, kernel] : module.kernels) {
    kernel::Kernel unnamed = kernel;
    unnamed.name = "kernel";
    const auto [entry, is_new] = code_.try_emplace(text::print(unnamed));
    if (is_new) missing.push_back(all.size());
    all.emplace_back(&kernel, &entry->second);
  }
  parallel_for(missing.size(), [&](size_t i) {
    const auto [kernel, code] = all[missing[i]];
    *code = emit::compile_for_cpu(*kernel, target);
  });

  plan::Code code;
  for (const auto& [kernel, bytes] : all) code[kernel->name] = *bytes;
  const Bindings likely = driver::likely_sizes(module.main, {});
  return runtime::Model(plan::make_program(module, target, std::move(code), likely), load_);
}

}  // namespace lissom::tools::quantize
