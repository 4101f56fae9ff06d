// The pipeline, from top to bottom.
#include "driver/compile.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "driver/likely_sizes.h"
#include "emit/emit.h"
#include "graph/builder.h"
#include "graph/origin.h"
#include "onnx/import.h"
#include "passes/passes.h"
#include "plan/plan.h"
#include "runtime/devices.h"
#include "schedule/generic.h"
#include "schedule/schedule.h"
#include "text/text.h"

namespace lissom::driver {
namespace {

using graph::Module;

kernel::Target target_of(const Options& options) {
  if (options.target.empty()) {
    return kernel::find_target(runtime::find_device(options.device, options.device_index).target);
  }
  kernel::Target target = kernel::find_target(options.target);
  if (options.device != DeviceKind::Cpu && options.device != target.device) {
    fail("the target {} is not one of the device {}", target.name, options.device);
  }
  return target;
}

bool is_for_gpu(const Options& options) {
  return options.target.empty() ? options.device != DeviceKind::Cpu : target_of(options).is_gpu();
}

template <graph::Function (*pass)(const graph::Function&)>
void on_graph(Module& module, const Options& /*options*/) {
  module.main = graph::apply_everywhere(module.main, pass);
}

bool any_node(const Module& module, bool (*holds)(const graph::Node&)) {
  bool found = false;
  graph::for_each_node(module.main, [&](const graph::Node& node) { found |= holds(node); });
  return found;
}

void sink_constants(Module& module, const Options& /*options*/) {
  if (any_node(module, [](const graph::Node& node) { return regions_of(node.op) != nullptr; })) {
    module.main = passes::sink_constants(module.main);
  }
}

void widen_convolutions(Module& module, const Options& options) {
  constexpr int kHalvesInAVector = 8;
  const bool has_halves =
      is_half(options.precision) || any_node(module, [](const graph::Node& node) {
        return !node.results.empty() && is_half(node.results[0].dtype);
      });
  if (has_halves && is_for_gpu(options)) {
    module.main = graph::apply_everywhere(module.main, [](const graph::Function& function) {
      return passes::widen_convolutions(function, kHalvesInAVector);
    });
  }
}

void fuse_with(Module& module, DType precision, const passes::FuseOptions& options) {
  if (!module.kernels.empty()) fail("fuse: the module is fused already");
  Module fused = passes::fuse(module.main, precision, options);
  module.main = std::move(fused.main);
  module.kernels = std::move(fused.kernels);
}

void fuse(Module& module, const Options& options) {
  fuse_with(module, options.precision, {.keep_fp32 = options.keep_fp32});
}

void schedule(Module& module, const Options& options) {
  module =
      schedule::schedule(module, target_of(options), likely_sizes(module.main, options.opt_shapes));
}

struct Pass {
  std::string_view name;
  void (*run)(Module&, const Options&);
};

constexpr Pass kSimplify = {"simplify", on_graph<passes::simplify>};
constexpr Pass kCommon = {"common-subexpressions", on_graph<passes::merge_common_subexpressions>};

constexpr Pass kSink = {"sink-constants", sink_constants};

struct Stage {
  std::string_view name;
  std::vector<Pass> passes;
};

const std::vector<Stage>& pipeline() {
  static const std::vector<Stage> stages = {
      {"import", {}},
      {"simplify",
       {
           kSimplify,
           kSink,
           kCommon,
           kSimplify,  // Merged values let more rules match.
           kSink,
           kCommon,
           {"attention", on_graph<passes::recognize_attention>},
           {"merge-siblings", on_graph<passes::merge_siblings>},
           {"widen-convolutions", widen_convolutions},
           kSimplify,
           kCommon,
           {"dead-code", on_graph<passes::remove_dead_code>},
       }},
      {"fuse", {{"fuse", fuse}}},
      {"schedule", {{"schedule", schedule}}},
  };
  return stages;
}

const Pass* find_pass(std::string_view name) {
  for (const Stage& stage : pipeline()) {
    const auto found = std::ranges::find(stage.passes, name, &Pass::name);
    if (found != stage.passes.end()) return &*found;
  }
  return nullptr;
}

// A module that has been through a stage is past the ones before it.
bool is_past(const Module& module, const Stage& stage) {
  return stage.name != "schedule" &&
         any_node(module, [](const graph::Node& node) { return node.op.name() == "alloc"; });
}

Module read_source(const Source& source, const Options& options) {
  const onnx::ImportOptions import = {options.fix_shapes, options.seed, options.equal_names};
  const auto* path = std::get_if<std::string>(&source);
  if (path == nullptr) return onnx::import_bytes(std::get<SharedBytes>(source), import);
  if (!path->ends_with(".lir")) return onnx::import_file(*path, import);
  if (!options.fix_shapes.empty()) fail("{}: fix_shapes applies only to ONNX models", *path);
  return text::load(*path);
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

Module read_model(const Source& source, const Options& options) {
  Module module = read_source(source, options);
  refuse_unknown_nodes(module, options.keep_fp32);
  return module;
}

Module lower(Module module, const Options& options, std::string_view stop_after) {
  const bool at_stage = std::ranges::count(pipeline(), stop_after, &Stage::name) > 0;
  if (!at_stage && find_pass(stop_after) == nullptr) {
    fail(
        "unknown stage \"{}\"; the stages are import, simplify, fuse and schedule, and the passes "
        "are {}",
        stop_after, join(pass_names()));
  }
  for (const Stage& stage : pipeline()) {
    const bool is_done = is_past(module, stage);
    for (const Pass& pass : stage.passes) {
      if (!is_done) pass.run(module, options);
      if (!at_stage && pass.name == stop_after) return module;
    }
    if (stage.name == stop_after) break;
  }
  return module;
}

Module run_passes(Module module, const Options& options, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const Pass* pass = find_pass(name);
    if (pass == nullptr) fail("unknown pass \"{}\"; the passes are {}", name, join(pass_names()));
    pass->run(module, options);
    graph::verify(module);
  }
  return module;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Stage& stage : pipeline()) {
    for (const Pass& pass : stage.passes) {
      if (std::ranges::find(names, pass.name) == names.end()) names.emplace_back(pass.name);
    }
  }
  return names;
}

namespace {

// A sum of products gets vectors across its results, and so adds its terms one by one.
std::optional<schedule::Scheduled> schedule_generically(const schedule::Task& task) {
  const std::optional<schedule::Rows> rows = schedule::find_rows(task);
  const bool has_rows = rows && rows->reductions[0]->reducer != kernel::Reducer::Dot;
  return has_rows ? schedule::cpu::rows(task) : schedule::cpu::map(task);
}

runtime::Program emit_and_plan(const Module& module, const Options& options) {
  const kernel::Target target = target_of(options);
  graph::verify(module);
  for (const auto& [name, kernel] : module.kernels) {
    if ((kernel.thread != 0) == target.is_gpu()) continue;
    fail("kernel {} has {}, but the target is {}", name,
         target.is_gpu() ? "no threads, so it is for a CPU" : "threads, so it is for a GPU",
         target.name);
  }

  plan::Code code;
  std::vector<std::pair<const kernel::Kernel*, std::string*>> jobs;
  for (const auto& [name, kernel] : module.kernels) jobs.emplace_back(&kernel, &code[name]);
  const auto emit = target.is_gpu() ? emit::compile_for_cuda : emit::compile_for_cpu;
  parallel_for(jobs.size(), [&](size_t i) { *jobs[i].second = emit(*jobs[i].first, target); });

  return plan::make_program(module, target, std::move(code),
                            likely_sizes(module.main, options.opt_shapes));
}

}  // namespace

runtime::Program compile(Module module, const Options& options) {
  return emit_and_plan(lower(std::move(module), options), options);
}

Module fuse_watching(Module module, const Options& options, const passes::Watcher& watcher) {
  module = lower(std::move(module), options, "simplify");
  fuse_with(module, options.precision, {.keep_fp32 = options.keep_fp32, .watcher = watcher});
  return module;
}

runtime::Program compile_unoptimised(Module module, const Shapes& likely_shapes,
                                     const passes::Watcher& watcher) {
  const Options options = {.opt_shapes = likely_shapes};
  fuse_with(module, DType::F32, {.is_plain = true, .watcher = watcher});
  const Bindings likely = likely_sizes(module.main, likely_shapes);
  return emit_and_plan(schedule::schedule(module, target_of(options), likely, schedule_generically),
                       options);
}

}  // namespace lissom::driver
