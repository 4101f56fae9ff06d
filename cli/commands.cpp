#include "commands.h"

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/extension.h"
#include "base/file.h"
#include "base/stopwatch.h"
#include "base/warn.h"
#include "graphviz.h"
#include "inputs.h"
#include "inspection.h"
#include "npy.h"
#include "output.h"
#include "profile.h"

namespace lissom::cli {
namespace {

void refuse_overwriting(const std::string& model, const std::string& output) {
  std::error_code absent;
  if (std::filesystem::equivalent(model, output, absent)) {
    fail("{}: the output would replace the model", output);
  }
}

// An absent value has no array, and a sequence one for each item.
tools::Outputs as_arrays(const tools::Outputs& outputs) {
  tools::Outputs arrays;
  for (const auto& [name, value] : outputs) {
    if (value.kind == runtime::Object::Kind::Tensor) arrays.emplace_back(name, value);
    for (size_t i = 0; i < value.items.size(); ++i)
      arrays.emplace_back(str("{}/{}", name, i), value.items[i]);
  }
  return arrays;
}

}  // namespace

Options options_of(const Arguments& args) {
  Options options;
  for (const auto& [key, value] : args.options) options.set(key, value);
  return options;
}

void compile(const Arguments& args) {
  refuse_overwriting(args.model, args.output);
  const Stopwatch watch;
  const auto [targets, tunings] =
      capi::compile_to_file(args.model, options_of(args).get(), args.output);
  show(Compiled{args.output, join(targets, ","), watch.seconds(), tunings}, args.json);
}

void run(const Arguments& args) {
  if (has_extension(args.output, ".npy")) fail("{}: outputs go into an .npz file", args.output);
  refuse_overwriting(args.model, args.output);
  const tools::NamedValues inputs = read_all(args.inputs, "input");
  const Options options = options_of(args);
  const tools::Outputs outputs =
      args.interprets ? capi::interpret_model(args.model, options.get(), inputs)
                      : capi::run(Model::compile(args.model, options).get(), inputs, args.shapes);
  const tools::Outputs arrays = as_arrays(outputs);
  if (!args.output.empty()) write_npz(args.output, {arrays.begin(), arrays.end()});
  show(outputs, args.json);
}

void bench(const Arguments& args) {
  const tools::NamedValues inputs = read_all(args.inputs, "input");
  const Model model = Model::compile(args.model, options_of(args));
  show(capi::bench(model.get(), inputs, args.timed_shapes, args.callers, args.seconds), args.json);
}

void profile(const Arguments& args) {
  refuse_overwriting(args.model, args.output);
  const tools::NamedValues inputs = read_all(args.inputs, "input");
  const Model model = Model::compile(args.model, options_of(args));
  const tools::Profile profile = capi::profile(model.get(), inputs, args.shapes, args.repeats);
  if (!args.output.empty()) write_trace(profile, args.output);
  show(profile, args.json);
}

bool check_model(const Arguments& args) {
  tools::CheckRequest request{
      read_all(args.inputs, "input"), args.shapes, {}, args.tolerance, args.tolerances};
  if (!args.saved_outputs.empty()) request.saved_outputs = read_all(args.saved_outputs, "output");
  const tools::CheckReport report = capi::check_model(args.model, options_of(args).get(), request);
  const auto pinned = args.options.find("keep_fp32");
  show(report, pinned == args.options.end() ? "" : pinned->second, args.json);
  return report.passed;
}

void inspect(const Arguments& args) {
  if (!args.output.empty()) {
    refuse_overwriting(args.model, args.output);
    const std::string text = as_graphviz(capi::picture(args.model, options_of(args).get()));
    return args.output == "-" ? print(text) : write_file(args.output, text);
  }
  if (args.options.contains("offload") && !args.lists_kernels) {
    if (!args.shapes.empty()) warn("--shapes has no effect on the regions; --opt-shapes does");
    return show(capi::partition(args.model, options_of(args).get()), args.json);
  }
  const Options options = options_of(args);
  const std::optional<tools::Outline> outline = capi::outline(args.model, options.get());
  // The compile then fails, and names the nodes.
  if (outline && !outline->unsupported.empty()) show(outline, {}, false, args.json);
  show(outline, capi::inspect(args.model, options.get(), args.shapes), args.lists_kernels,
       args.json);
}

void opt(const Arguments& args) {
  refuse_overwriting(args.model, args.output);
  capi::ir::Passes passes = args.passes;
  double total = 0;
  const auto show_time = [](std::string_view what, double seconds) {
    std::fputs(str("{:>10.3f} ms  {}\n", 1e3 * seconds, what).c_str(), stderr);
  };
  passes.on_pass = [&](std::string_view pass, double seconds) {
    total += seconds;
    if (args.times_passes) show_time(pass, seconds);
  };
  const capi::ir::Module module = capi::ir::run(args.model, options_of(args).get(), passes);
  if (args.times_passes) show_time("in all", total);
  if (args.output.empty()) return print(capi::ir::print(module));
  capi::ir::save(module, args.output);
}

void list_devices(const Arguments& args) { show(devices(), args.json); }

}  // namespace lissom::cli
