#include "region.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/words.h"
#include "capi/dlpack_types.h"
#include "tensors.h"

namespace lissom::ort {
namespace {

constexpr DLDevice kHost = {kDLCPU, 0};

std::optional<size_t> position_in(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

bool is_shared_tensor(const lissom_port& port) {
  return !port.is_sequence && !port.is_optional && !port.is_any &&
         is_shared(capi::from_dlpack(port.dtype));
}

// A model that gave another type than ONNX Runtime expects would write beyond the tensor.
Ort::UnownedValue make_output(const Ort::KernelContext& call, size_t position,
                              const DLTensor& wanted) {
  const Ort::UnownedValue output = call.GetOutput(position, wanted.shape, wanted.ndim);
  const DType given = capi::from_dlpack(wanted.dtype);
  const DType expected = dtype_of(Ort::ConstValue(output));
  if (given != expected) {
    fail("output {} is of {}, but ONNX Runtime expects {}", position, given, expected);
  }
  return output;
}

// An input in our own form, on the host.
class Copy {
 public:
  Copy(Ort::ConstValue tensor, const void* staged)
      : elements_(read_tensor(tensor, Weights::Copied, staged)) {
    DLTensor described = describe(tensor, kHost);
    if (auto* numbers = std::get_if<Tensor>(&elements_)) {
      described.data = numbers->mutable_data();
    } else {
      for (const std::string& text : std::get<onnx::StringTensor>(elements_).elements) {
        strings_.push_back({text.data(), text.size()});
      }
      described.data = strings_.data();
    }
    value_.emplace(described);
  }

  const lissom_value* get() const { return value_->get(); }

 private:
  onnx::Initializer elements_;
  std::vector<lissom_string> strings_;
  std::optional<Value> value_;
};

}  // namespace

Region::Region(Model compiled, const PortNames& names, Ort::ConstNode fused, Gpu* gpu)
    : contexts_(std::make_shared<Contexts>(std::move(compiled))), gpu_(gpu) {
  const std::vector<lissom_port> inputs = model().inputs();
  const std::vector<lissom_port> outputs = model().outputs();
  if (inputs.size() != names.inputs.size() || outputs.size() != names.outputs.size()) {
    fail("it has {} and {}, but its compiled model has {} and {}",
         counted(std::ssize(names.inputs), "input"), counted(std::ssize(names.outputs), "output"),
         inputs.size(), outputs.size());
  }
  const std::vector<std::string> given = names_of(fused.GetInputs());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<size_t> position = position_in(given, names.inputs[i]);
    if (!position) fail("ONNX Runtime does not pass it \"{}\"", names.inputs[i]);
    input_names_.push_back(inputs[i].name);
    inputs_.push_back(*position);
    runs_in_place_ &= is_shared_tensor(inputs[i]);
  }
  const std::vector<std::string> wanted = names_of(fused.GetOutputs());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs_.push_back(position_in(wanted, names.outputs[i]));
    runs_in_place_ &= is_shared_tensor(outputs[i]) && outputs_.back().has_value();
  }
  serve<"OrtNodeComputeInfo::CreateState", &Region::make_state>(CreateState);
  serve<"OrtNodeComputeInfo::Compute", &Region::compute>(Compute);
  serve<"OrtNodeComputeInfo::ReleaseState", &Region::release_state>(ReleaseState);
}

void Region::compute(void* /*state*/, OrtKernelContext* context) const {
  const Ort::KernelContext call(context);
  // A run puts its outputs on the GPU only if an input is there, and a region may have none.
  const auto is_there = [&](size_t position) { return is_on_a_gpu(call.GetInput(position)); };
  const bool agrees_on_place = gpu_ == nullptr || std::ranges::any_of(inputs_, is_there);
  if (runs_in_place_ && agrees_on_place) return run_in_place(call);
  run_on_copies(call);
}

lissom_run_args Region::arguments(const std::vector<const lissom_value*>& inputs) const {
  return {sizeof(lissom_run_args), inputs.size(), input_names_.data(), inputs.data()};
}

void Region::run_in_place(const Ort::KernelContext& call) const {
  std::vector<Value> values;
  std::vector<const lissom_value*> inputs;
  values.reserve(inputs_.size());
  inputs.reserve(inputs_.size());
  for (const size_t position : inputs_) {
    const Ort::ConstValue tensor = call.GetInput(position);
    const bool is_on_gpu = gpu_ != nullptr && is_on_a_gpu(tensor);
    const DLDevice place = is_on_gpu ? DLDevice{kDLCUDA, gpu_->ordinal} : kHost;
    inputs.push_back(values.emplace_back(describe(tensor, place)).get());
  }

  struct Outputs {
    const Region& region;
    const Ort::KernelContext& call;
    std::exception_ptr failure;
  } outputs{*this, call};
  lissom_run_args args = arguments(inputs);
  args.stream = gpu_ != nullptr ? call.GetGPUComputeStream() : nullptr;
  args.allocator_data = &outputs;
  args.allocator = [](void* data, size_t index, const DLTensor* wanted) -> void* {
    auto& [region, call, failure] = *static_cast<Outputs*>(data);
    try {
      return make_output(call, *region.outputs_[index], *wanted).GetTensorMutableRawData();
    } catch (...) {
      failure = std::current_exception();
      return nullptr;
    }
  };

  Lease context = contexts_->take();
  std::vector<lissom_value*> results(outputs_.size());
  const Handle<lissom_error, lissom_error_free> error(
      lissom_context_run(context.get(), &args, results.data()));
  std::ranges::for_each(results, lissom_value_free);
  if (args.stream != nullptr) {
    gpu_->backlog.note_queued(args.stream);
    contexts_->settle(std::move(context), *gpu_, args.stream);
  }
  if (outputs.failure) std::rethrow_exception(outputs.failure);
  if (error) throw Failure(lissom_error_message(error.get()));
}

// For strings, packed numbers, and a region without inputs.
void Region::run_on_copies(const Ort::KernelContext& call) const {
  cuda::Handle stream = gpu_ != nullptr ? call.GetGPUComputeStream() : nullptr;
  // Plain bytes, since ONNX Runtime makes a tensor of another type when given back its own number
  // for a 2-bit one. On the CPU there are none.
  const auto room_for = [&](const auto& tensor) {
    return std::vector<std::byte>(gpu_ != nullptr ? tensor.GetTensorSizeInBytes() : 0);
  };
  const auto move = [&](void* to, const void* from, size_t bytes) {
    gpu_->copy(to, from, bytes, stream);
    gpu_->wait(stream);
  };
  std::deque<Copy> copies;
  std::vector<const lissom_value*> inputs;
  for (const size_t position : inputs_) {
    const Ort::ConstValue tensor = call.GetInput(position);
    std::vector<std::byte> staged = room_for(tensor);
    if (!staged.empty()) move(staged.data(), tensor.GetTensorRawData(), staged.size());
    inputs.push_back(copies.emplace_back(tensor, staged.empty() ? nullptr : staged.data()).get());
  }

  const lissom_run_args args = arguments(inputs);
  std::vector<lissom_value*> made(outputs_.size());
  check(lissom_context_run(contexts_->take().get(), &args, made.data()));
  const std::vector<Value> results(made.begin(), made.end());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!outputs_[i]) continue;
    Ort::UnownedValue output = make_output(call, *outputs_[i], results[i].tensor());
    std::vector<std::byte> staged = room_for(output);
    write_tensor(results[i].tensor(), output, staged.empty() ? nullptr : staged.data());
    if (!staged.empty()) move(output.GetTensorMutableRawData(), staged.data(), staged.size());
  }
}

}  // namespace lissom::ort
