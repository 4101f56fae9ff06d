// The pipeline, from top to bottom.
#include "driver/compile.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "driver/backend.h"
#include "driver/entry_plans.h"
#include "driver/likely_sizes.h"
#include "driver/offload.h"
#include "graph/builder.h"
#include "passes/canonicalize.h"
#include "passes/decoder/entry.h"
#include "passes/decoder/passes.h"
#include "passes/expand_attention.h"
#include "passes/fold_norms.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "passes/update_in_place.h"
#include "runtime/devices.h"
#include "schedule/generic.h"
#include "schedule/inline_norms.h"
#include "schedule/texture/concats.h"
#include "schedule/texture/scopes.h"

namespace lissom::driver {

namespace {

std::string target_at_hand(const Options& options) {
  try {
    return runtime::find_device(options.device, options.device_index).target;
  } catch (const Error& error) {
    fail("{} (to compile for another machine, name a target)", error.what());
  }
}

}  // namespace

kernel::Target target_of(const Options& options) {
  if (options.target.empty()) {
    kernel::Target own = kernel::find_target(target_at_hand(options));
    // A virtual machine may report no size, or a wild one.
    const int64_t cache = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (!own.is_gpu() && cache >= 128 << 10 && cache <= 4 << 20)
      own.cache_bytes = static_cast<int>(cache);
    return own;
  }
  if (options.for_each_target().size() > 1) fail("this takes one target, not {}", options.target);
  kernel::Target target = kernel::find_target(options.target);
  if (options.device != DeviceKind::Cpu && options.device != target.device) {
    fail("the target {} is not one of the device {}", target.name, options.device);
  }
  return target;
}

namespace {

using graph::Module;

DeviceKind device_of(const Options& options) {
  return options.target.empty() ? options.device : target_of(options).device;
}

bool is_for_gpu(const Options& options) { return device_of(options) != DeviceKind::Cpu; }
bool is_for_cuda(const Options& options) { return device_of(options) == DeviceKind::Cuda; }

bool has_textures(const Options& options) {
  return device_of(options) == DeviceKind::OpenCl && target_of(options).has_textures();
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

passes::CodeProducts code_products(const Options& options) {
  if (!is_for_gpu(options)) return passes::CodeProducts::All;
  return is_for_cuda(options) ? passes::CodeProducts::OnTensorCores : passes::CodeProducts::None;
}

void quantization(Module& module, const Options& options) {
  if (!any_node(module,
                [](const graph::Node& node) { return node.op.name().ends_with("quantize"); }))
    return;
  module.main = graph::apply_everywhere(module.main, [&](const graph::Function& function) {
    return passes::propagate_quantization(function, code_products(options));
  });
}

constexpr int kHalvesInAVector = 8;
constexpr int kLeastLanesInATexel = 4;

bool folds_norms(const Options& options) {
  return is_half(options.precision) && options.keep_fp32.empty() && is_for_cuda(options);
}

void fold_norms(Module& module, const Options& options) {
  if (!folds_norms(options)) return;
  module.main = graph::apply_everywhere(module.main, [](const graph::Function& function) {
    return passes::fold_norms(function, kHalvesInAVector);
  });
}

void widen_convolutions(Module& module, const Options& options) {
  const bool has_halves =
      is_half(options.precision) || any_node(module, [](const graph::Node& node) {
        return !node.results.empty() && is_half(node.results[0].dtype);
      });
  if (!has_textures(options) && !(has_halves && is_for_cuda(options))) return;
  const int channels = has_textures(options) ? kLeastLanesInATexel : kHalvesInAVector;
  module.main = graph::apply_everywhere(module.main, [&](const graph::Function& function) {
    return passes::widen_convolutions(function, channels);
  });
}

void slice_early(Module& module, const Options& /*options*/) {
  if (passes::entry_sizes(module.main)) module.main = passes::slice_early(module.main);
}

// OpenCL has no template for attention, and its matmuls and softmax are faster than a map.
void recognize_attention(Module& module, const Options& options) {
  const bool is_opencl = device_of(options) == DeviceKind::OpenCl;
  module.main = graph::apply_everywhere(
      module.main, is_opencl ? passes::expand_attention : passes::recognize_attention);
}

void fuse_with(Module& module, const Options& asked, const passes::FuseOptions& options) {
  if (!module.functions.empty()) fail("fuse: the module has several graphs; inline them first");
  if (any_node(module, [](const graph::Node& node) { return node.op.name() == "call"; })) {
    fail("fuse: the module is fused already");
  }
  if (has_textures(asked)) on_graph<schedule::texture::unshare_concats>(module, asked);
  Module fused = passes::fuse(module.main, asked.precision, options);
  module.main = std::move(fused.main);
  module.kernels = std::move(fused.kernels);
  if (asked.entry == "step" && device_of(asked) != DeviceKind::OpenCl) {  // Which has no GEMV.
    passes::join_readers(module);
    schedule::inline_norms(module);
  }
  if (has_textures(asked)) schedule::texture::choose_scopes(module);
  if (!options.is_plain) passes::update_in_place(module);
}

void fuse(Module& module, const Options& options) {
  if (options.allows_tf32 && !is_for_cuda(options)) {
    fail("the precision tf32 is for NVIDIA GPUs; {}",
         is_for_gpu(options) ? "with OpenCL, use fp32 or fp16" : "on a CPU, use fp32 or bf16");
  }
  fuse_with(module, options,
            {.keep_fp32 = options.keep_fp32, .carries_moments = folds_norms(options)});
}

void schedule(Module& module, const Options& options) {
  if (!module.functions.empty()) fail("schedule: the module has several graphs; inline them first");
  const Bindings likely = passes::entry_sizes(module.main)
                              ? entry_plans(module, target_of(options), options)[0].likely
                              : likely_sizes(module.main, options.likely_shapes());
  module = schedule::Scheduler(module, target_of(options), schedule_settings(options))
               .run(likely)
               .module;
}

struct Pass {
  std::string_view name;
  std::string_view summary;
  void (*run)(Module&, const Options&);
};

void inline_functions(Module& module, const Options& /*options*/) {
  passes::inline_functions(module);
}

void canonicalize(Module& module, const Options& /*options*/) {
  module.main = passes::canonicalize(module.main);
}

constexpr Pass kInline = {"inline", "puts each graph in the place of its calls", inline_functions};
constexpr Pass kSimplify = {"simplify", "folds constants and applies algebraic rules",
                            on_graph<passes::simplify>};
constexpr Pass kCommon = {"common-subexpressions", "computes equal values once",
                          on_graph<passes::merge_common_subexpressions>};
constexpr Pass kSink = {"sink-constants", "copies constants into the regions that use them",
                        sink_constants};

struct Stage {
  std::string_view name;
  std::vector<Pass> passes;
};

const std::vector<Stage>& pipeline() {
  static const std::vector<Stage> stages = {
      {"import", {}},
      {"simplify",
       {
           kInline,
           {"canonicalize", "folds known sizes, redundant casts and decided branches",
            canonicalize},
           kSimplify,
           kSink,
           kCommon,
           {"offload", "hands regions to the libraries of --offload", offload_regions},
           {"quantization", "keeps quantised values in 8 bits", quantization},
           kSimplify,  // Merged values let more rules match.
           kSink,
           kCommon,
           {"attention", "finds attention among matmuls and softmaxes", recognize_attention},
           {"group-heads", "lets heads share their keys without a copy",
            on_graph<passes::group_heads>},
           {"slice-early", "spares a decoder the outputs of tokens that are not kept", slice_early},
           {"merge-siblings", "joins the matmuls of one value", on_graph<passes::merge_siblings>},
           {"fold-norms", "moves norms into the matmuls after them", fold_norms},
           {"widen-convolutions", "pads few channels for tensor cores or texels",
            widen_convolutions},
           kSimplify,
           kCommon,
           {"dead-code", "drops what no output, check or effect needs",
            on_graph<passes::remove_dead_code>},
       }},
      {"fuse", {{"fuse", "decides what is stored, and makes kernels of blocks", fuse}}},
      {"schedule", {{"schedule", "turns blocks into loops for the target", schedule}}},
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

const Pass& pass_named(std::string_view name) {
  const Pass* pass = find_pass(name);
  if (pass == nullptr) fail("unknown pass \"{}\"; the passes are {}", name, join(pass_names()));
  return *pass;
}

// A module that has been through a stage is past the ones before it.
bool is_past(const Module& module, const Stage& stage) {
  return stage.name != "schedule" && module.functions.empty() &&
         any_node(module, [](const graph::Node& node) { return node.op.name() == "alloc"; });
}

// The CPU is always at hand, and a GPU only in a model that is compiled for one.
void require_devices(const Module& module, const Options& options) {
  const DeviceKind own = device_of(options);
  graph::for_each_node(module.main, [&](const graph::Node& node) {
    for (const graph::Type& result : node.results) {
      const DeviceKind device = result.device.value_or(own);
      if (device == own || device == DeviceKind::Cpu) continue;
      fail("{}: this places a value on {}, so the module must be compiled for that device",
           node.origin, device);
    }
  });
}

void run_pass(const Pass& pass, Module& module, const Options& options, const PassControl& control,
              bool verifies) {
  if (std::ranges::count(control.skipped, pass.name) > 0) return;
  const ProgressStage stage(pass.name);
  const Stopwatch watch;
  pass.run(module, options);
  if (control.on_pass) control.on_pass(pass.name, watch.seconds());
  if (verifies) with_context(str("after the pass {}", pass.name), [&] { graph::verify(module); });
}

}  // namespace

Module lower(Module module, const Options& options, std::string_view stop_after,
             const PassControl& control) {
  for (const std::string& name : control.skipped) pass_named(name);
  const bool at_stage = std::ranges::count(pipeline(), stop_after, &Stage::name) > 0;
  if (!at_stage && find_pass(stop_after) == nullptr) {
    fail(
        "unknown stage \"{}\"; the stages are import, simplify, fuse and schedule, and the passes "
        "are {}",
        stop_after, join(pass_names()));
  }
  // As the tests ask. Otherwise a compile verifies only what it is about to emit.
  const bool verifies = is_switched_on("LISSOM_VERIFY_PASSES");
  for (const Stage& stage : pipeline()) {
    if (stage.name == "fuse") require_devices(module, options);
    for (const Pass& pass : stage.passes) {
      if (!is_past(module, stage)) run_pass(pass, module, options, control, verifies);
      if (!at_stage && pass.name == stop_after) return module;
    }
    if (stage.name == stop_after) break;
  }
  return module;
}

Module run_passes(Module module, const Options& options, std::span<const std::string> names,
                  const PassControl& control) {
  for (const std::string& name : control.skipped) pass_named(name);
  for (const std::string& name : names) run_pass(pass_named(name), module, options, control, true);
  return module;
}

std::string describe_pipeline() {
  std::string text;
  for (const Stage& stage : pipeline()) {
    text += str("stage {}\n", stage.name);
    for (const Pass& pass : stage.passes)
      text += str("  {:<22} {}\n", std::string(pass.name), pass.summary);
  }
  return text;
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

}  // namespace

runtime::Program compile(Module module, const Options& options, const Chooser& choose) {
  const kernel::Target target = target_of(options);
  module = lower(std::move(module), options, "fuse");
  Backend backend(module, target, schedule_settings(options));
  const std::vector<Plan> plans = choose_plans(module, target, options);
  return backend.build(plans, choose ? choose(backend, plans) : schedule::Choices()).program;
}

runtime::Program compile(Module module, const Options& options) {
  return compile(std::move(module), options, {});
}

Module fuse_watching(Module module, const Options& options, const passes::Watcher& watcher) {
  // Nothing can be seen inside a library.
  module = lower(std::move(module), options, "simplify", {.skipped = {"offload"}});
  fuse_with(module, options,
            {.keep_fp32 = options.keep_fp32,
             .watcher = watcher,
             .carries_moments = folds_norms(options)});
  return module;
}

runtime::Program compile_unoptimised(Module module, const Shapes& likely_shapes,
                                     const passes::Watcher& watcher) {
  passes::inline_functions(module);
  fuse_with(module, {}, {.is_plain = true, .watcher = watcher});
  const Plan plan = {likely_sizes(module.main, likely_shapes)};
  return Backend(module, target_of({}), {.preferred = schedule_generically})
      .build({&plan, 1})
      .program;
}

}  // namespace lissom::driver
