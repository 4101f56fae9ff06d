#include <algorithm>

#include "base/aligned.h"
#include "capi/dlpack_types.h"
#include "capi/guard.h"
#include "capi/model.h"
#include "capi/objects.h"
#include "capi/state.h"
#include "capi/value.h"
#include "runtime/binding.h"
#include "runtime/decoder.h"
#include "runtime/memory_limit.h"
#include "runtime/stop.h"

using namespace lissom;
using namespace lissom::capi;

struct lissom_context {
  runtime::Context context;
  runtime::LoadOptions options;
};

namespace {

constexpr size_t kCacheLine = 64;

runtime::Stream stream_of(const lissom_run_args& args) {
  return args.stream == nullptr ? runtime::Stream() : args.stream;
}

// A run must not quietly leave out what a later header lets its caller ask for.
void refuse_later_members(const lissom_run_args& args) {
  const std::string_view bytes(reinterpret_cast<const char*>(&args), args.struct_size);
  if (bytes.find_first_not_of('\0', sizeof args) == std::string_view::npos) return;
  fail("args sets a member that Lissom {} does not have", lissom_version());
}

void require_inputs(const lissom_run_args& args) {
  for (size_t i = 0; i < args.input_count; ++i) {
    required(required(args.input_names, "input_names")[i], "input_names[i]");
    required(args.inputs, "inputs");
  }
}

// A strided input is copied, and strides of 0 let a few bytes stand for any number.
void require_room_for_copies(const lissom_context& context, const lissom_run_args& args) {
  for (const lissom_value* value : std::span(args.inputs, args.input_count)) {
    if (value == nullptr || !value->holds_numbers() || value->is_dense()) continue;
    runtime::require_memory(value->bytes(), context.options, context.context.model().device());
  }
}

// Those that the caller gets.
std::span<const runtime::Port> outputs_of(const runtime::Program& program,
                                          const lissom_run_args& args) {
  if (args.state == nullptr) {
    if (args.last_token_only) fail("only a run with a state can ask for its last token alone");
    return program.outputs;
  }
  if (!program.decoder || program.decoder->entries.empty())
    fail("the state belongs to another model");
  const std::span<const runtime::Port> all = program.decoder->entries[0].outputs;
  return all.first(all.size() - program.decoder->pasts.size());
}

bool has_only_arrays(const runtime::Program& program, const lissom_run_args& args) {
  const auto is_array = [](const lissom_value* value) {
    return value != nullptr && value->holds_numbers();
  };
  return std::ranges::all_of(std::span(args.inputs, args.input_count), is_array) &&
         std::ranges::all_of(outputs_of(program, args), &runtime::Port::is_array);
}

// A run with strings, sequences or absent values.
void run_objects(runtime::Context& context, const lissom_run_args& args, lissom_value** results) {
  if (args.state != nullptr) fail("with a state, every input must be a tensor of numbers");
  if (args.output_buffers != nullptr || args.allocator != nullptr) {
    fail("output buffers and allocators need every input and output to be a tensor of numbers");
  }
  const runtime::DeviceInfo& device = context.model().device();
  std::vector<runtime::NamedObject> inputs;
  for (size_t i = 0; i < args.input_count; ++i) {
    with_context(str("input \"{}\"", args.input_names[i]), [&] {
      inputs.push_back({args.input_names[i], to_object(args.inputs[i], device)});
    });
  }
  std::vector<std::unique_ptr<lissom_value>> made;
  for (runtime::Object& output : context.run_objects(inputs, stream_of(args))) {
    made.push_back(to_value(std::move(output), device.index));
  }
  for (size_t i = 0; i < made.size(); ++i) results[i] = made[i].release();
}

// A run with only tensors of numbers, which are not copied.
class Run {
 public:
  Run(runtime::Context& context, const lissom_run_args& args)
      : context_(context),
        model_(context.model()),
        args_(args),
        stream_(stream_of(args)),
        outputs_(outputs_of(model_.program(), args)) {
    inputs_.reserve(args.input_count);
    for (size_t i = 0; i < args.input_count; ++i) add_input(args.input_names[i], *args.inputs[i]);
  }

  void into_buffers() {
    std::vector<runtime::Array> outputs;
    for (const runtime::Port& port : outputs_) {
      const lissom_value* value = args_.output_buffers[outputs.size()];
      outputs.push_back(array("output", port.name, *required(value, "output_buffers[i]")));
      if (!value->is_dense()) fail("output \"{}\": its buffer must be contiguous", port.name);
    }
    std::vector<const runtime::Array*> matched;
    runtime::match_arrays(outputs_, outputs, "output", matched);
    run([&](int index, std::span<const int64_t> shape) {
      return runtime::pointer_of_shape(*matched[index], shape);
    });
  }

  void into_new_values(lissom_value** results) {
    std::vector<std::unique_ptr<lissom_value>> made(outputs_.size());
    const auto allocate = [&](int index, std::span<const int64_t> shape) {
      made[index] = new_output(index, shape);
      return runtime::Pointer{made[index]->tensor.data, output_device_};
    };
    run(allocate);
    for (size_t i = 0; i < made.size(); ++i) results[i] = made[i].release();
  }

 private:
  void run(const runtime::Allocator& allocate) {
    if (args_.state == nullptr) return context_.run(inputs_, allocate, stream_);
    context_.decode(args_.state->state, args_.last_token_only, inputs_, allocate, stream_);
  }

  runtime::Array array(std::string_view role, std::string_view name,
                       const lissom_value& value) const {
    try {
      if (value.is_sequence) fail("expected a tensor, got a sequence");
      const DeviceKind kind = place_of(value, model_.device());
      return {name, from_dlpack(value.tensor.dtype), value.shape, {value.tensor.data, kind}};
    } catch (const Error& error) {
      fail("{} \"{}\": {}", role, name, error.what());
    }
  }

  void add_input(std::string_view name, const lissom_value& value) {
    runtime::Array& input = inputs_.emplace_back(array("input", name, value));
    if (input.pointer.device != DeviceKind::Cpu) {
      if (!value.is_dense()) fail("input \"{}\": a tensor on the GPU must be contiguous", name);
      output_device_ = input.pointer.device;
    } else if (!value.is_dense()) {
      input.pointer.data = dense_copies_.emplace_back(dense_elements(value)).mutable_data();
    }
  }

  std::unique_ptr<lissom_value> new_output(int index, std::span<const int64_t> shape) const {
    const runtime::Port& port = outputs_[index];
    auto value = std::make_unique<lissom_value>(DLTensor{
        .device = to_dlpack(output_device_, model_.device().index),
        .ndim = static_cast<int32_t>(shape.size()),
        .dtype = to_dlpack(port.dtype),
        .shape = const_cast<int64_t*>(shape.data()),
    });
    const bool on_host = output_device_ == DeviceKind::Cpu;
    const int64_t bytes = value->bytes();
    if (args_.allocator != nullptr) {
      value->tensor.data = args_.allocator(args_.allocator_data, index, &value->tensor);
      if (value->tensor.data == nullptr && bytes > 0) {
        fail("output \"{}\": the allocator gave no storage for {} bytes", port.name, bytes);
      }
    } else {
      value->storage =
          on_host ? allocate_aligned(bytes, kCacheLine) : model_.allocate(bytes, stream_);
      value->tensor.data = value->storage.get();
    }
    if (!on_host && stream_) value->completion = context_.completion();
    return value;
  }

  runtime::Context& context_;
  const runtime::Model& model_;
  const lissom_run_args& args_;
  runtime::Stream stream_;
  std::span<const runtime::Port> outputs_;
  std::vector<runtime::Array> inputs_;
  std::vector<Tensor> dense_copies_;
  DeviceKind output_device_ = DeviceKind::Cpu;
};

}  // namespace

lissom_error* lissom_context_create(const lissom_model* model, lissom_context** context) {
  return guard([&] {
    required(context, "context");
    *context =
        new lissom_context{runtime::Context(required(model, "model")->on_device()), model->options};
  });
}

lissom_error* lissom_context_run(lissom_context* context, const lissom_run_args* args,
                                 lissom_value** results) {
  return guard([&] {
    const runtime::Program& program = required(context, "context")->context.model().program();
    refuse_later_members(sized(args, "args"));
    require_inputs(*args);
    const runtime::StopRequest request(args->should_stop, args->should_stop_data);
    runtime::StopRequest::stop_if_asked();
    require_room_for_copies(*context, *args);
    if (args->output_buffers == nullptr && !outputs_of(program, *args).empty())
      required(results, "results");
    if (!has_only_arrays(program, *args)) return run_objects(context->context, *args, results);
    Run run(context->context, *args);
    if (args->output_buffers != nullptr) return run.into_buffers();
    run.into_new_values(results);
  });
}

lissom_error* lissom_context_synchronize(lissom_context* context) {
  return guard([&] { required(context, "context")->context.synchronize(); });
}

lissom_error* lissom_context_statistics(const lissom_context* context,
                                        lissom_statistics* statistics) {
  return guard([&] {
    const runtime::Statistics counts = required(context, "context")->context.statistics();
    sized(statistics, "statistics").runs = counts.runs;
    statistics->shapes_prepared = counts.shapes_prepared;
    statistics->graph_replays = counts.graph_replays;
    statistics->library_calls = counts.library_calls;
  });
}

void lissom_context_free(lissom_context* context) { delete context; }
