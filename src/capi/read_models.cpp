#include "capi/read_models.h"

#include "base/error.h"
#include "capi/compiler.h"
#include "capi/model.h"
#include "onnx/import.h"
#include "onnx/operators.h"
#include "runtime/program_file.h"

namespace lissom::capi {
namespace {

Settings settings_of(const Entries& entries) {
  const lissom_options options{entries};
  return read_settings(&options);
}

onnx::ImportOptions import_options(const Entries& entries) {
  return driver::import_options(compiler_options(settings_of(entries)));
}

}  // namespace

void check_options(const Entries& options) { compiler_options(settings_of(options)).profiles(); }

Shapes parse_shapes(const std::string& text) { return driver::parse_shapes(text); }

std::set<std::string> operator_names(const Entries& options) {
  std::set<std::string> names;
  for (const auto& [name, known] : onnx::all_operators()) names.emplace(name);
  if (const auto library = import_options(options).operators) {
    for (const auto& [name, function] : library->functions) names.insert(name);
    for (const auto& [name, kernel] : library->kernels) names.insert(name);
  }
  return names;
}

std::optional<Refusal> try_import(const onnx::Model& model, const Entries& options) {
  std::optional<size_t> latest;
  try {
    onnx::ImportOptions import = import_options(options);
    import.on_node = [&](size_t position) { latest = position; };
    onnx::import_model(model, import);
    return std::nullopt;
  } catch (const Error& error) {
    return Refusal{error.what(), latest};
  }
}

lissom_model* compile(std::shared_ptr<const onnx::Model> model, const Entries& options) {
  const Settings settings = settings_of(options);
  return new lissom_model(compile(driver::Source(std::move(model)), settings), settings.load);
}

lissom_model* load_from_bytes(const SharedBytes& bytes, const Entries& options) {
  const Settings settings = settings_of(options);
  return load(runtime::programs_in(bytes, settings.load.check_weights), settings).release();
}

lissom_model* load_copy_of(std::string_view bytes, const Entries& options) {
  Settings settings = settings_of(options);
  settings.for_compiler.clear();
  return load_bytes(bytes, settings).release();
}

std::string save_to_bytes(const lissom_model* model) {
  return runtime::bytes_of_programs(model->programs);
}

}  // namespace lissom::capi
