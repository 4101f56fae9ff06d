#include "commands.h"

#include <chrono>
#include <filesystem>
#include <lissom/lissom.hpp>

#include "base/error.h"
#include "capi/dlpack_types.h"
#include "npy.h"
#include "output.h"

namespace lissom::cli {
namespace {

Options options_of(const Arguments& args) {
  Options options;
  for (const auto& [key, value] : args.options) options.set(key, value);
  return options;
}

void refuse_overwriting(const std::string& model, const std::string& output) {
  std::error_code absent;
  if (std::filesystem::equivalent(model, output, absent)) {
    fail("{}: the output would replace the model", output);
  }
}

// One of --inputs. An array that has no name has the name "".
tools::NamedTensors read_input(const std::string& argument) {
  const size_t equals = std::filesystem::exists(argument) ? std::string::npos : argument.find('=');
  const bool named = equals != std::string::npos;
  const std::string path = named ? argument.substr(equals + 1) : argument;
  const auto arrays = read_arrays(path);
  if (const auto* array = std::get_if<Tensor>(&arrays)) {
    return {{named ? argument.substr(0, equals) : "", *array}};
  }
  if (named) fail("{}: an .npz file names its own arrays; leave out NAME=", path);
  return std::get<tools::NamedTensors>(arrays);
}

tools::NamedTensors read_inputs(const Arguments& args) {
  tools::NamedTensors all;
  for (const std::string& argument : args.inputs) {
    for (const auto& [name, tensor] : read_input(argument)) {
      if (all.emplace(name, tensor).second) continue;
      if (name.empty()) fail("{}: say which input this is, as NAME=FILE", argument);
      fail("{}: the input \"{}\" is given twice", argument, name);
    }
  }
  return all;
}

// A lone .npy file is for the model's only input.
void name_lone_array(tools::NamedTensors& inputs, const Model& model) {
  if (!inputs.contains("")) return;
  const std::vector<lissom_port> ports = model.inputs();
  if (ports.size() != 1 || inputs.size() != 1) {
    fail("say which input the .npy file is, as NAME=FILE; the model has {}", ports.size());
  }
  inputs = {{ports[0].name, inputs[""]}};
}

Value borrow(const Tensor& tensor) {
  return Value(DLTensor{
      .data = tensor.storage().get(),
      .device = {kDLCPU, 0},
      .ndim = static_cast<int32_t>(tensor.shape().size()),
      .dtype = capi::to_dlpack(tensor.dtype()),
      .shape = const_cast<int64_t*>(tensor.shape().data()),
  });
}

Tensor adopt(Value value) {
  const auto owner = std::make_shared<Value>(std::move(value));
  const DLTensor& tensor = owner->tensor();
  return {capi::from_dlpack(tensor.dtype),
          {tensor.shape, tensor.shape + tensor.ndim},
          {owner, static_cast<const std::byte*>(tensor.data)}};
}

Outputs run_once(const Model& model, const tools::NamedTensors& inputs) {
  std::vector<Value> values;
  Context::Inputs feed;
  for (const auto& [name, tensor] : inputs) {
    feed.emplace_back(name.c_str(), values.emplace_back(borrow(tensor)).get());
  }
  std::vector<Value> results = Context(model).run(feed);
  Outputs outputs;
  for (const lissom_port& port : model.outputs()) {
    outputs.emplace_back(port.name, adopt(std::move(results[outputs.size()])));
  }
  return outputs;
}

}  // namespace

void compile(const Arguments& args) {
  refuse_overwriting(args.model, args.output);
  const auto start = std::chrono::steady_clock::now();
  const Model model = Model::compile(args.model, options_of(args));
  model.save(args.output);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  show(Compiled{args.output, lissom_model_target(model.get()), elapsed.count()}, args.json);
}

void run(const Arguments& args) {
  refuse_overwriting(args.model, args.output);
  tools::NamedTensors inputs = read_inputs(args);
  const Model model = Model::compile(args.model, options_of(args));
  name_lone_array(inputs, model);
  // Made-up inputs must be asked for: one that was merely forgotten is an error.
  if (!args.shapes.empty()) inputs = capi::complete_inputs(model.get(), inputs, args.shapes);
  const Outputs outputs = run_once(model, inputs);
  if (!args.output.empty()) write_npz(args.output, {outputs.begin(), outputs.end()});
  show(outputs, args.json);
}

void bench(const Arguments& args) {
  tools::NamedTensors inputs = read_inputs(args);
  const Model model = Model::compile(args.model, options_of(args));
  name_lone_array(inputs, model);
  inputs = capi::complete_inputs(model.get(), inputs, args.shapes);
  show(capi::bench(model.get(), inputs, args.bench), args.json);
}

void inspect(const Arguments& args) {
  show(capi::inspect(args.model, options_of(args).get(), args.shapes), args.json);
}

void opt(const Arguments& args) {
  refuse_overwriting(args.model, args.opt.output);
  print(capi::opt(args.model, options_of(args).get(), args.opt));
}

void list_devices(const Arguments& args) { show(devices(), args.json); }

}  // namespace lissom::cli
