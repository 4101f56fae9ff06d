#include "capi/model.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "capi/dlpack_types.h"
#include "capi/guard.h"
#include "runtime/decoder.h"
#include "runtime/program_file.h"
#include "runtime/selection.h"

using namespace lissom;
using namespace lissom::capi;

namespace {

std::string formula_of(const Dim& size) {
  if (size == kUnknownSize) return "?";
  return size.is_symbol() ? size.name() : to_string(size);
}

std::vector<lissom_model::Sizes> sizes_of(const std::vector<runtime::Port>& ports) {
  std::vector<lissom_model::Sizes> all(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    for (const Dim& size : ports[i].shape) {
      all[i].numbers.push_back(size.constant().value_or(-1));
      all[i].formulas.push_back(formula_of(size));
    }
    for (const std::string& formula : all[i].formulas) {
      all[i].formula_pointers.push_back(formula.c_str());
    }
  }
  return all;
}

void describe(const runtime::Port& port, const lissom_model::Sizes& sizes, lissom_port& result) {
  result.name = port.name.c_str();
  result.dtype = to_dlpack(port.dtype);
  result.rank = port.form.has_rank ? static_cast<int32_t>(port.shape.size()) : -1;
  result.shape = sizes.numbers.data();
  result.formulas = sizes.formula_pointers.data();
  result.is_sequence = port.form.is_sequence;
  result.is_optional = port.form.is_optional && !port.has_default;
  result.has_default = port.has_default;
  result.is_any = port.form.is_any;
}

const runtime::Program& best_or_first(std::span<const runtime::Program> programs,
                                      int device_index) {
  try {
    return programs.size() == 1 ? programs[0] : runtime::best_program(programs, device_index);
  } catch (const Error&) {
    return programs[0];  // It can still be saved, and on_device() says why it cannot run.
  }
}

}  // namespace

lissom_model::lissom_model(std::vector<runtime::Program> programs,
                           const runtime::LoadOptions& options)
    : programs(std::move(programs)),
      program(best_or_first(this->programs, options.device_index)),
      options(options),
      input_sizes(sizes_of(program.inputs)),
      output_sizes(sizes_of(program.outputs)) {}

const runtime::Model& lissom_model::on_device() const {
  const std::scoped_lock lock(mutex_);
  if (!on_device_)
    on_device_.emplace(runtime::best_program(programs, options.device_index), options);
  return *on_device_;
}

void capi::refuse_compiler_options(const std::string& path, const Settings& settings) {
  if (settings.for_compiler.empty()) return;
  fail(
      "{}: the option \"{}\" does not apply to a compiled model, which takes only device, "
      "threads, memory_limit, dependent_launch, check_weights, cache and cache_dir",
      path, settings.for_compiler.begin()->first);
}

std::unique_ptr<lissom_model> capi::load(std::vector<runtime::Program> programs,
                                         const Settings& settings) {
  auto model = std::make_unique<lissom_model>(std::move(programs), settings.load);
  const DeviceKind device = model->program.device;
  if (settings.device && *settings.device != device) {
    fail("it was compiled for {}, and cannot run on {}", device, *settings.device);
  }
  model->on_device();
  return model;
}

std::unique_ptr<lissom_model> capi::load(const std::string& path, const Settings& settings) {
  refuse_compiler_options(path, settings);
  auto programs = runtime::load_programs(path, settings.load.check_weights);
  return with_context(path, [&] { return load(std::move(programs), settings); });
}

// Weights are used where they lie, and a tensor's storage is aligned for that.
std::unique_ptr<lissom_model> capi::load_bytes(std::string_view bytes, const Settings& settings) {
  refuse_compiler_options("the bytes", settings);
  Tensor copy(DType::U8, {std::ssize(bytes)});
  std::ranges::copy(std::as_bytes(std::span(bytes)), copy.mutable_data());
  const SharedBytes file = {copy.storage(), bytes.size()};
  return load(runtime::programs_in(file, settings.load.check_weights), settings);
}

lissom_error* lissom_model_load(const char* path, const lissom_options* options,
                                lissom_model** model) {
  return guard([&] {
    required(model, "model");
    *model = load(required(path, "path"), read_settings(options)).release();
  });
}

lissom_error* lissom_model_load_bytes(const void* bytes, size_t size, const lissom_options* options,
                                      lissom_model** model) {
  return guard([&] {
    required(model, "model");
    const std::string_view given(static_cast<const char*>(required(bytes, "bytes")), size);
    *model = load_bytes(given, read_settings(options)).release();
  });
}

lissom_error* lissom_model_save(const lissom_model* model, const char* path) {
  return guard(
      [&] { runtime::save_programs(required(model, "model")->programs, required(path, "path")); });
}

void lissom_model_free(lissom_model* model) { delete model; }

DLDevice lissom_model_device(const lissom_model* model) {
  return to_dlpack(model->program.device, model->options.device_index);
}

const char* lissom_model_target(const lissom_model* model) { return model->program.target.c_str(); }

size_t lissom_model_input_count(const lissom_model* model) { return model->program.inputs.size(); }

size_t lissom_model_output_count(const lissom_model* model) {
  return model->program.outputs.size();
}

size_t lissom_model_metadata_count(const lissom_model* model) {
  return model->program.metadata.size();
}

lissom_error* lissom_model_input(const lissom_model* model, size_t index, lissom_port* port) {
  return guard([&] {
    require_index(index, required(model, "model")->program.inputs.size(), "input");
    describe(model->program.inputs[index], model->input_sizes[index], sized(port, "port"));
    const auto& decoder = model->program.decoder;
    port->is_cache = decoder && std::ranges::count(decoder->pasts, port->name) > 0;
  });
}

lissom_error* lissom_model_output(const lissom_model* model, size_t index, lissom_port* port) {
  return guard([&] {
    require_index(index, required(model, "model")->program.outputs.size(), "output");
    describe(model->program.outputs[index], model->output_sizes[index], sized(port, "port"));
    const auto& decoder = model->program.decoder;
    port->is_cache = decoder && std::ranges::count(decoder->presents, port->name) > 0;
  });
}

lissom_error* lissom_model_metadata(const lissom_model* model, size_t index, const char** key,
                                    const char** value) {
  return guard([&] {
    const auto& metadata = required(model, "model")->program.metadata;
    require_index(index, metadata.size(), "metadata entry");
    const auto entry = std::next(metadata.begin(), static_cast<ptrdiff_t>(index));
    *required(key, "key") = entry->first.c_str();
    *required(value, "value") = entry->second.c_str();
  });
}
