// The part of the library that needs the compiler.
#include "capi/compiler.h"

#include "base/extension.h"
#include "base/progress.h"
#include "capi/guard.h"
#include "capi/internal.h"
#include "capi/model.h"
#include "capi/progress.h"
#include "driver/compile.h"
#include "driver/offload.h"
#include "kernel/target.h"
#include "runtime/file_layout.h"
#include "runtime/program_file.h"
#include "tools/check/check.h"
#include "tools/partition.h"
#include "tools/tune/tune.h"

namespace lissom::capi {

namespace {

bool has_magic(std::string_view bytes) {
  return bytes.starts_with(std::string_view(runtime::kMagic.data(), runtime::kMagic.size()));
}

// A damaged file may have only its name to say what it was meant to be.
bool is_compiled(const std::string& path) {
  return has_extension(path, ".lsm") || has_magic(map_file(path).text());
}

}  // namespace

void require_ir(const std::string& path) {
  if (is_compiled(path)) fail("{}: a compiled model holds no IR; give an .onnx or .lir file", path);
}

driver::Options compiler_options(const Settings& settings) {
  driver::Options options;
  for (const auto& [key, value] : settings.for_compiler) options.set(key, value);
  options.device = settings.device.value_or(options.device);
  if (!options.target.empty()) {
    options.device = kernel::find_target(options.for_each_target()[0].target).device;
    if (settings.device && *settings.device != options.device) {
      fail("the target {} is for {}, not for {}", options.target, options.device, *settings.device);
    }
  }
  options.device_index = settings.load.device_index;
  options.cache = settings.cache;
  options.cache_dir = settings.load.cache_dir;
  return options;
}

namespace {

std::vector<runtime::Program> compile(const driver::Source& source, const Settings& settings,
                                      std::vector<tools::Tuning>& tunings) {
  const driver::Options options = compiler_options(settings);
  return compile_source(source, options, tools::make_tuner(options, settings.load, tunings));
}

std::vector<runtime::Program> programs_of(const std::string& path, const Settings& settings,
                                          std::vector<tools::Tuning>& tunings) {
  if (!is_compiled(path)) return compile(path, settings, tunings);
  refuse_compiler_options(path, settings);
  return runtime::load_programs(path, settings.load.check_weights);
}

graph::Module read_uncompiled(const std::string& path, const lissom_options* options) {
  require_ir(path);
  return driver::read_model(path, compiler_options(read_settings(options)));
}

tools::NamedValues inputs_to_time(const lissom_model& model, const tools::NamedValues& arrays,
                                  const std::string& shapes) {
  const runtime::Program& program = model.program;
  return tools::complete_inputs(program, tools::fit_to_ports(program.inputs, arrays, "input"),
                                driver::parse_shapes(shapes));
}

}  // namespace

std::vector<runtime::Program> compile(const driver::Source& source, const Settings& settings) {
  std::vector<tools::Tuning> tunings;
  return compile(source, settings, tunings);
}

Compiled compile_to_file(const std::string& path, const lissom_options* options,
                         const std::string& output) {
  Compiled compiled;
  const auto programs = programs_of(path, read_settings(options), compiled.tunings);
  runtime::save_programs(programs, output);
  for (const runtime::Program& program : programs) compiled.targets.push_back(program.target);
  return compiled;
}

std::optional<tools::Outline> outline(const std::string& path, const lissom_options* options) {
  if (is_compiled(path) || has_extension(path, ".lir")) return std::nullopt;
  return tools::outline_of(path, compiler_options(read_settings(options)));
}

std::vector<tools::Inspection> inspect(const std::string& path, const lissom_options* options,
                                       const std::string& shapes) {
  const Settings settings = read_settings(options);
  const driver::Shapes sizes = driver::parse_shapes(shapes);
  std::vector<tools::Tuning> tunings;
  std::vector<tools::Inspection> all;
  for (const runtime::Program& program : programs_of(path, settings, tunings)) {
    all.push_back(tools::inspect(program, sizes));
  }
  return all;
}

tools::Partition partition(const std::string& path, const lissom_options* options) {
  const Settings settings = read_settings(options);
  if (is_compiled(path)) refuse_compiler_options(path, settings);
  const driver::Options chosen = compiler_options(settings);
  return tools::partition(driver::read_model(path, chosen), chosen);
}

tools::Picture picture(const std::string& path, const lissom_options* options) {
  graph::Module module = read_uncompiled(path, options);
  const driver::Options chosen = compiler_options(read_settings(options));
  if (!chosen.offload.empty()) driver::find_regions(module, chosen);
  return tools::picture_of(
      driver::lower(std::move(module), chosen, "fuse", {.skipped = {"offload"}}));
}

std::shared_ptr<void> watch_progress(std::function<void()> poll) {
  return std::make_shared<ProgressWatch>(std::move(poll));
}

std::pair<std::string, runtime::Object> read_tensor_proto(const std::string& path) {
  return tools::read_tensor_proto(path);
}

tools::Outputs run(const lissom_model* model, const tools::NamedValues& arrays,
                   const std::string& shapes) {
  const runtime::Program& program = model->program;
  tools::NamedValues inputs = tools::fit_to_ports(program.inputs, arrays, "input");
  if (!shapes.empty())
    inputs = tools::complete_inputs(program, inputs, driver::parse_shapes(shapes));
  tools::Outputs outputs;
  for (runtime::Object& value : tools::run(model->on_device(), inputs)) {
    outputs.emplace_back(program.outputs[outputs.size()].name, std::move(value));
  }
  return outputs;
}

tools::Timing bench(const lissom_model* model, const tools::NamedValues& arrays,
                    const std::vector<std::string>& shapes, int callers, double seconds) {
  std::vector<tools::NamedValues> sets;
  sets.reserve(shapes.size());
  for (const std::string& set : shapes) sets.push_back(inputs_to_time(*model, arrays, set));
  if (sets.empty()) sets.push_back(inputs_to_time(*model, arrays, ""));
  return tools::bench(model->on_device(), sets, callers, seconds);
}

tools::Profile profile(const lissom_model* model, const tools::NamedValues& arrays,
                       const std::string& shapes, int repeats) {
  const tools::NamedValues inputs = inputs_to_time(*model, arrays, shapes);
  return tools::profile(model->on_device(), inputs, repeats);
}

tools::Outputs interpret_model(const std::string& path, const lissom_options* options,
                               const tools::NamedValues& arrays) {
  return tools::interpret_module(read_uncompiled(path, options), arrays);
}

tools::CheckReport check_model(const std::string& path, const lissom_options* options,
                               const tools::CheckRequest& request) {
  const Settings settings = read_settings(options);
  if (is_compiled(path)) return tools::check(load(path, settings)->on_device(), request);
  driver::Options chosen = compiler_options(settings);
  chosen.seed = chosen.seed.value_or(0);  // All the runs must draw the same numbers.
  return tools::check(driver::read_model(path, chosen), {chosen, settings.load}, request);
}

}  // namespace lissom::capi

using namespace lissom;
using namespace lissom::capi;

lissom_error* lissom_model_compile(const char* path, const lissom_options* options,
                                   lissom_model** model) {
  return guard([&] {
    required(model, "model");
    const Settings settings = read_settings(options);
    *model = is_compiled(required(path, "path"))
                 ? load(path, settings).release()
                 : new lissom_model(compile(path, settings), settings.load);
  });
}

lissom_error* lissom_model_compile_bytes(const void* bytes, size_t size,
                                         const lissom_options* options, lissom_model** model) {
  return guard([&] {
    required(model, "model");
    const Settings settings = read_settings(options);
    const std::string_view given(static_cast<const char*>(required(bytes, "bytes")), size);
    // A copy, because the program may keep weights where it finds them.
    *model = has_magic(given)
                 ? load_bytes(given, settings).release()
                 : new lissom_model(compile(share(std::string(given)), settings), settings.load);
  });
}
