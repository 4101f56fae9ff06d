#include "capi/ir.h"

#include "capi/compiler.h"
#include "capi/model.h"
#include "text/text.h"

namespace lissom::capi::ir {
namespace {

Module shared(graph::Module module) {
  return std::make_shared<const graph::Module>(std::move(module));
}

Module run_on(const driver::Source& source, const lissom_options* options, const Passes& passes) {
  const driver::Options chosen = compiler_options(read_settings(options));
  const driver::PassControl control = {passes.skipped, passes.on_pass};
  graph::Module module = driver::read_model(source, chosen);
  return shared(passes.only.empty()
                    ? driver::lower(std::move(module), chosen, passes.stop_after, control)
                    : driver::run_passes(std::move(module), chosen, passes.only, control));
}

}  // namespace

Module parse(const std::string& text) { return shared(text::parse(text)); }

Module load(const std::string& path, const lissom_options* options) {
  return run(path, options, {.stop_after = "import"});
}

std::string print(const Module& module) { return text::print(*module); }
void save(const Module& module, const std::string& path) { text::save(*module, path); }
void verify(const Module& module) { graph::verify(*module); }

std::optional<std::string> first_difference(const Module& a, const Module& b) {
  return graph::first_difference(*a, *b);
}

std::vector<std::string> pass_names() { return driver::pass_names(); }
std::string describe_pipeline() { return driver::describe_pipeline(); }

Module run(const Module& module, const lissom_options* options, const Passes& passes) {
  return run_on(module, options, passes);
}

Module run(const std::string& path, const lissom_options* options, const Passes& passes) {
  require_ir(path);
  return run_on(path, options, passes);
}

lissom_model* compile(const Module& module, const lissom_options* options) {
  const Settings settings = read_settings(options);
  return new lissom_model(capi::compile(module, settings), settings.load);
}

}  // namespace lissom::capi::ir
