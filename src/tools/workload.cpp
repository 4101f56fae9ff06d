#include "tools/workload.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

int64_t bytes_of(DType dtype, std::span<const int64_t> shape) {
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape) bytes *= size;
  return bytes;
}

}  // namespace

Workload::Workload(const runtime::Model& model, std::span<const NamedValues> sets,
                   bool stays_on_host)
    : context(model) {
  const runtime::Program& program = model.program();
  const bool has_arrays = std::ranges::all_of(program.inputs, &runtime::Port::is_array) &&
                          std::ranges::all_of(program.outputs, &runtime::Port::is_array);
  for (const NamedValues& inputs : sets) {
    if (has_arrays && !stays_on_host) {
      sets_.emplace_back(on_device(inputs));
    } else {
      sets_.emplace_back(as_arguments(inputs));
    }
  }
}

Workload::Arrays Workload::on_device(const NamedValues& inputs) {
  Arrays arrays;
  for (const auto& [name, value] : inputs) {
    const Tensor& tensor = value.tensor;
    if (tensor.dtype() == DType::String) fail("input \"{}\" must hold numbers, not strings", name);
    arrays.push_back(allocate(name, tensor.dtype(), tensor.shape()));
    context.model().copy(arrays.back().pointer, {tensor.storage().get()}, tensor.bytes());
  }
  return arrays;
}

// Outputs keep their storage while it is large enough.
void Workload::run() {
  const auto& inputs = sets_[runs_++ % sets_.size()];
  if (const auto* objects = std::get_if<Objects>(&inputs)) {
    context.run_objects(*objects);
    return;
  }
  const runtime::Stream stream = is_one_of_many ? runtime::Stream() : runtime::Stream(nullptr);
  const auto& ports = context.model().program().outputs;
  outputs_.resize(ports.size());
  const auto output = [&](int index, std::span<const int64_t> shape) {
    auto& [storage, room] = outputs_[index];
    if (const int64_t bytes = bytes_of(ports[index].dtype, shape); !storage || bytes > room) {
      storage = context.model().allocate(room = bytes);
    }
    return runtime::Pointer{storage.get(), context.model().device().kind};
  };
  context.run(std::get<Arrays>(inputs), output, stream);
}

double Workload::time(int64_t runs) {
  const Stopwatch watch;
  for (int64_t i = 0; i < runs; ++i) run();
  context.synchronize();
  return watch.seconds() / static_cast<double>(runs);
}

runtime::Array Workload::allocate(std::string_view name, DType dtype,
                                  std::span<const int64_t> shape) {
  const runtime::Model& model = context.model();
  void* data = storage_.emplace_back(model.allocate(bytes_of(dtype, shape))).get();
  return {name, dtype, shape, {data, model.device().kind}};
}

}  // namespace lissom::tools
