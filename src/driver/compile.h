// The compiler's front door.
#pragma once

#include <functional>
#include <string>
#include <variant>

#include "base/file.h"
#include "driver/options.h"
#include "graph/graph.h"
#include "kernel/target.h"
#include "passes/fuse/options.h"
#include "runtime/program.h"

namespace lissom::onnx {
struct ImportOptions;
struct Model;
}  // namespace lissom::onnx

namespace lissom::driver {

// The path of an .onnx or .lir file, an ONNX model as bytes or as it has been read, or a module.
using Source = std::variant<std::string, SharedBytes, std::shared_ptr<const onnx::Model>,
                            std::shared_ptr<const graph::Module>>;

struct PassControl {
  std::vector<std::string> skipped;
  std::function<void(std::string_view pass, double seconds)> on_pass;
};

onnx::ImportOptions import_options(const Options& options);
// An ONNX file, cut at the option output_names.
onnx::Model read_onnx(const std::string& path, const Options& options);
graph::Module read_model(const Source& source, const Options& options);

// Runs the pipeline on a module at any stage, up to and including `stop_after`: a stage ("import",
// "simplify", "fuse", "schedule") or a pass. It needs no device if the options name a target.
graph::Module lower(graph::Module module, const Options& options,
                    std::string_view stop_after = "schedule", const PassControl& control = {});
// Runs just the named passes, in the order given.
graph::Module run_passes(graph::Module module, const Options& options,
                         std::span<const std::string> names, const PassControl& control = {});
std::vector<std::string> pass_names();
// A line for each stage, and for each of its passes in order.
std::string describe_pipeline();

// For options that name one target, or none.
kernel::Target target_of(const Options& options);
runtime::Program compile(graph::Module module, const Options& options);

// The pipeline up to fusion, whose decisions stay as they are, with some values shown to the host.
graph::Module fuse_watching(graph::Module module, const Options& options,
                            const passes::Watcher& watcher);
// For this machine's CPU, with no rewrites, no fusion and only the generic templates.
runtime::Program compile_unoptimised(graph::Module module, const Shapes& likely_shapes,
                                     const passes::Watcher& watcher = {});

}  // namespace lissom::driver
