// A model as it stands before any pass, from whatever source.
#include <set>

#include "base/error.h"
#include "base/progress.h"
#include "driver/compile.h"
#include "driver/entries.h"
#include "graph/builder.h"
#include "graph/copy.h"
#include "graph/origin.h"
#include "onnx/import.h"
#include "text/text.h"

namespace lissom::driver {

using graph::Module;

namespace {

Module read_source(const Source& source, const Options& options, std::optional<bool> has_past) {
  const auto* path = std::get_if<std::string>(&source);
  const auto* given = std::get_if<std::shared_ptr<const Module>>(&source);
  if (given != nullptr || (path != nullptr && path->ends_with(".lir"))) {
    if (!options.fix_shapes.empty() || !options.operators.empty()) {
      fail("{}: {} applies only to ONNX models", path != nullptr ? *path : "the module",
           options.operators.empty() ? "fix_shapes" : "operators");
    }
    return given != nullptr ? copy_of(**given) : text::load(*path);
  }
  onnx::ImportOptions import = import_options(options);
  import.has_past = has_past;
  if (const auto* read = std::get_if<std::shared_ptr<const onnx::Model>>(&source)) {
    return onnx::import_model(**read, import);
  }
  return path != nullptr ? onnx::import_file(*path, import)
                         : onnx::import_bytes(std::get<SharedBytes>(source), import);
}

void refuse_unknown_nodes(const Module& module, const std::vector<std::string>& names) {
  if (names.empty()) return;
  std::set<std::string_view> unknown(names.begin(), names.end());
  graph::for_each_node(module.main, [&](const graph::Node& node) {
    for (const std::string_view name : graph::node_names(node.origin)) unknown.erase(name);
  });
  if (unknown.empty()) return;
  fail("keep_fp32: the model has no node \"{}\" that computes anything", *unknown.begin());
}

}  // namespace

onnx::ImportOptions import_options(const Options& options) {
  onnx::ImportOptions import = {options.fix_shapes, options.seed, options.equal_names};
  if (!options.operators.empty()) {
    import.operators = std::make_shared<const Module>(text::load_library(options.operators));
  }
  return import;
}

Module read_model(const Source& source, const Options& options) {
  const ProgressStage stage("reading");
  if (!options.entry.empty() && options.entry != "plain") {
    return read_entry([&](bool has_past) { return read_source(source, options, has_past); },
                      options);
  }
  Module module = read_source(source, options, std::nullopt);
  refuse_unknown_nodes(module, options.keep_fp32);
  return module;
}

}  // namespace lissom::driver
