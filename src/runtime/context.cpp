#include <algorithm>

#include "base/error.h"
#include "base/words.h"
#include "runtime/decoder_run.h"
#include "runtime/device.h"
#include "runtime/executor.h"
#include "runtime/machine.h"
#include "runtime/model.h"

namespace lissom::runtime {
namespace {

Tensor borrowed(DType dtype, std::span<const int64_t> shape, void* data) {
  return {dtype,
          {shape.begin(), shape.end()},
          {std::shared_ptr<void>(), static_cast<const std::byte*>(data)}};
}

bool is_on_a_gpu(const Object& value) {
  return value.device != DeviceKind::Cpu || std::ranges::any_of(value.items, is_on_a_gpu);
}

}  // namespace

class Context::State {
 public:
  explicit State(Model loaded) : model(std::move(loaded)), executor(*model.device_) {}

  void run(std::span<const Array> inputs, const Allocator& allocate, Stream stream) {
    if (!program().script.empty()) return run_script(inputs, allocate, stream);
    executor.begin_run();
    SizedProgram& sized = prepare(inputs);
    find_arrays(sized, allocate);
    executor.on_stream(stream, [&] {
      executor.place(sized, placements_);
      executor.launch(sized, placements_);
    });
    ++executor.statistics.runs;

    const auto on_host = [](const Placement& at) { return at.caller.device == DeviceKind::Cpu; };
    if (!stream || device() == DeviceKind::Cpu || std::ranges::any_of(placements_, on_host)) {
      executor.synchronize();
    } else {
      executor.queue().leave();
    }
  }

  std::vector<Object> run_objects(std::span<const NamedObject> inputs, Stream stream) {
    const bool stays = std::ranges::any_of(inputs, is_on_a_gpu, &NamedObject::value);
    const DeviceKind place = stays ? device() : DeviceKind::Cpu;
    std::vector<Object> outputs(program().outputs.size());
    if (program().script.empty()) {
      const std::vector<Object> matched = match_objects(program().inputs, inputs);
      std::vector<Array> arrays;
      arrays.reserve(matched.size());
      for (const Object& input : matched) {
        arrays.push_back({program().inputs[arrays.size()].name,
                          input.tensor.dtype(),
                          input.tensor.shape(),
                          {const_cast<std::byte*>(input.tensor.data()), input.device}});
      }
      run(
          arrays,
          [&](int index, std::span<const int64_t> shape) {
            outputs[index] = new_tensor(program().outputs[index].dtype, shape, place);
            return Pointer{outputs[index].tensor.mutable_data(), place};
          },
          stream);
    } else {
      machine_.run(inputs, stream, [&](int index, const Object& value) {
        outputs[index] = own_copy(value, place);
      });
    }
    executor.synchronize();
    return outputs;
  }

  const Model model;
  Executor executor;
  DecoderRun decoder{executor};

 private:
  const Program& program() const { return model.program(); }
  DeviceKind device() const { return model.device().kind; }

  // Checks the inputs, and finds or works out what their sizes need.
  SizedProgram& prepare(std::span<const Array> inputs) {
    match_arrays(program().inputs, inputs, "input", inputs_);
    sizes_.clear();
    for (const Array* input : inputs_)
      sizes_.insert(sizes_.end(), input->shape.begin(), input->shape.end());
    if (SizedProgram* found = executor.find(0, sizes_)) return *found;
    return executor.work_out(0, sizes_, SymbolValues(program().inputs, inputs_));
  }

  void find_arrays(const SizedProgram& sized, const Allocator& allocate) {
    placements_.clear();
    const auto add = [&](Pointer pointer, std::string_view role, const Port& port) {
      const int64_t bytes = sized.bytes(placements_.size());
      placements_.push_back(executor.placement_for(pointer, bytes, role, port.name));
    };
    for (size_t i = 0; i < inputs_.size(); ++i)
      add(inputs_[i]->pointer, "input", program().inputs[i]);
    for (int i = 0; i < std::ssize(program().outputs); ++i) {
      add(allocate(i, sized.output_shapes()[i]), "output", program().outputs[i]);
    }
  }

  void check_pointer(Pointer pointer, int64_t bytes, std::string_view role,
                     std::string_view name) const {
    executor.placement_for(pointer, bytes, role, name);
  }

  void run_script(std::span<const Array> inputs, const Allocator& allocate, Stream stream) {
    for (const Port& port : program().outputs) {
      if (!port.is_array())
        fail("output \"{}\" is {}, which no array can hold", port.name, type_of(port));
    }
    std::vector<NamedObject> objects;
    for (const Array& input : inputs) {
      const Tensor tensor = borrowed(input.dtype, input.shape, input.pointer.data);
      check_pointer(input.pointer, tensor.bytes(), "input", input.name);
      objects.push_back({input.name, Object::of(tensor, input.pointer.device)});
    }
    machine_.run(objects, stream, [&](int index, const Object& value) {
      const Pointer to = allocate(index, value.tensor.shape());
      check_pointer(to, value.tensor.bytes(), "output", program().outputs[index].name);
      machine_.copy(to.data, value.tensor.data(), value.tensor.bytes());
    });
  }

  Object new_tensor(DType dtype, std::span<const int64_t> shape, DeviceKind place) const {
    const Tensor::Sizes sizes(shape.begin(), shape.end());
    if (place == DeviceKind::Cpu) return Object::of(Tensor(dtype, sizes));
    const std::shared_ptr<void> data = model.allocate(Tensor(dtype, sizes, nullptr).bytes());
    return Object::of({dtype, sizes, std::static_pointer_cast<const std::byte>(data)}, place);
  }

  Object own_copy(const Object& value, DeviceKind place) {
    Object copy{.kind = value.kind};
    for (const Object& item : value.items) copy.items.push_back(own_copy(item, place));
    if (value.kind != Object::Kind::Tensor) return copy;

    const Tensor& tensor = value.tensor;
    if (tensor.dtype() == DType::String) {
      copy.tensor = Tensor(DType::String, tensor.shape(), nullptr);
      copy.strings = machine_.strings.decode(machine_.read(value));
      return copy;
    }
    copy = new_tensor(tensor.dtype(), tensor.shape(), place);
    machine_.copy(copy.tensor.mutable_data(), tensor.data(), tensor.bytes());
    return copy;
  }

  Machine machine_{executor};

  // Of the current run. They are members so that a run allocates nothing.
  std::vector<const Array*> inputs_;
  std::vector<int64_t> sizes_;
  std::vector<Placement> placements_;
};

Context::Context(Model model) : state_(std::make_unique<State>(std::move(model))) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

void Context::run(std::span<const Array> inputs, const Allocator& allocate, Stream stream) {
  state_->run(inputs, allocate, stream);
}

void Context::run(std::span<const Array> inputs, std::span<const Array> outputs, Stream stream) {
  std::vector<const Array*> matched;
  match_arrays(model().program().outputs, outputs, "output", matched);
  const auto take = [&](int position, std::span<const int64_t> shape) {
    return pointer_of_shape(*matched[position], shape);
  };
  run(inputs, take, stream);
}

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs) {
  const Program& program = model().program();
  if (inputs.size() != program.inputs.size()) {
    fail("the model takes {}, but is given {}", counted(std::ssize(program.inputs), "input"),
         inputs.size());
  }
  std::vector<Tensor> dense(inputs.size());
  std::vector<Array> arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    dense[i] = inputs[i].dense();
    arrays.push_back(
        {program.inputs[i].name, dense[i].dtype(), dense[i].shape(), {dense[i].mutable_data()}});
  }
  std::vector<Tensor> outputs;
  run(arrays, [&](int position, std::span<const int64_t> shape) {
    outputs.emplace_back(program.outputs[position].dtype,
                         Tensor::Sizes(shape.begin(), shape.end()));
    return Pointer{outputs.back().mutable_data()};
  });
  return outputs;
}

void Context::decode(DecoderState& state, bool last_token_only, std::span<const Array> inputs,
                     const Allocator& allocate, Stream stream) {
  state_->decoder.run(state, last_token_only, inputs, allocate, stream);
}

std::vector<Object> Context::run_objects(std::span<const NamedObject> inputs, Stream stream) {
  return state_->run_objects(inputs, stream);
}

void Context::synchronize() { state_->executor.synchronize(); }
Completion Context::completion() const { return state_->executor.queue().completion(); }

std::vector<LaunchTime> Context::profile(const std::function<void()>& run, int repeats) {
  return state_->executor.profile(run, repeats);
}

Statistics Context::statistics() const { return state_->executor.statistics; }
const Model& Context::model() const { return state_->model; }

}  // namespace lissom::runtime
