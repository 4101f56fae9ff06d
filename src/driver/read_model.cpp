// A model as it stands before any pass, from whatever source.
#include <set>

#include "base/error.h"
#include "base/extension.h"
#include "base/progress.h"
#include "driver/compile.h"
#include "driver/cut.h"
#include "driver/entries.h"
#include "graph/builder.h"
#include "graph/copy.h"
#include "graph/origin.h"
#include "onnx/import.h"
#include "onnx/read.h"
#include "text/text.h"

namespace lissom::driver {

using graph::Module;

namespace {

onnx::Model read_and_cut(const SharedBytes& bytes, const std::optional<std::string>& path,
                         const Options& options) {
  onnx::ExternalData external(path);
  onnx::Model model = onnx::read_model(bytes, external);
  if (!options.output_names.empty()) cut_at(model.graph, options.output_names);
  return model;
}

void refuse_onnx_options(std::string_view source, const Options& options) {
  const auto refuse = [&](std::string_view option, bool is_absent) {
    if (!is_absent) fail("{}: {} applies only to ONNX models", source, option);
  };
  refuse("operators", options.operators.empty());
  refuse("fix_shapes", options.fix_shapes.empty());
  refuse("output_names", options.output_names.empty());
}

Module read_source(const Source& source, const Options& options, std::optional<bool> has_past) {
  if (const auto* given = std::get_if<std::shared_ptr<const Module>>(&source)) {
    refuse_onnx_options("the module", options);
    return copy_of(**given);
  }
  const auto* path = std::get_if<std::string>(&source);
  if (path != nullptr && has_extension(*path, ".lir")) {
    refuse_onnx_options(*path, options);
    return text::load(*path);
  }
  onnx::ImportOptions import = import_options(options);
  import.has_past = has_past;
  if (const auto* read = std::get_if<std::shared_ptr<const onnx::Model>>(&source)) {
    if (!options.output_names.empty()) fail("output_names applies only to whole ONNX models");
    return onnx::import_model(**read, import);
  }
  if (path == nullptr) {
    return onnx::import_model(read_and_cut(std::get<SharedBytes>(source), {}, options), import);
  }
  const onnx::Model model = read_onnx(*path, options);
  return with_context(*path, [&] { return onnx::import_model(model, import); });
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

onnx::Model read_onnx(const std::string& path, const Options& options) {
  const SharedBytes bytes = map_file(path);
  return with_context(path, [&] { return read_and_cut(bytes, path, options); });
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
