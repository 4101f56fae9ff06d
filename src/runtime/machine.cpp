#include "runtime/machine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/words.h"
#include "runtime/alignment.h"
#include "runtime/match.h"
#include "runtime/memory_limit.h"
#include "runtime/stop.h"

namespace lissom::runtime {
namespace {

// Smaller constants are more likely to be read by the host than by a kernel.
constexpr int64_t kLeastBytesOnDevice = 1024;

// Runs `work`, and puts the instruction's place in the model before the message of its Error.
template <class Work>
void blame(const Instruction& instruction, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    fail_at(instruction.origin, error.what());
  }
}

// A call may declare other results than its function has, and callers make room by the port's type.
void check_output(const Port& port, const Object& value) {
  const Form& form = port.form;
  const Port loose = {
      "", port.dtype, {}, {form.is_optional, form.is_sequence, false, false, form.is_any}};
  with_context(str("output \"{}\"", port.name), [&] { match(value, loose, {}, {}, {}); });
}

}  // namespace

Machine::Machine(Executor& executor)
    : executor_(executor), program_(executor.device.program), pool_(executor.device) {
  if (has_cpu_part(program_)) cpu_.emplace(executor.device);
  // A function that is missing must not be found out halfway through a run's effects.
  for (const Instruction& instruction : program_.script) {
    if (instruction.kind != Instruction::Kind::External) continue;
    blame(instruction, [&] { external::find_function(instruction.texts[0]); });
  }
}

void Machine::run(std::span<const NamedObject> inputs, Stream stream, const Deliver& deliver) {
  executor_.begin_run();
  take_inputs(inputs);
  executor_.queue().use(stream);
  try {
    for (size_t next = 0; next < program_.script.size();) {
      StopRequest::stop_if_asked();
      const Instruction& instruction = program_.script[next];
      next = execute(instruction) ? instruction.number : next + 1;
    }
    for (int i = 0; i < std::ssize(program_.outputs); ++i) {
      const Object& output = slots_[program_.inputs.size() + i];
      check_output(program_.outputs[i], output);
      deliver(i, output);
    }
  } catch (...) {
    end_run();  // A bad index, which this reports instead, may have caused the other error.
    throw;
  }
  ++executor_.statistics.runs;
  end_run();
}

void Machine::take_inputs(std::span<const NamedObject> inputs) {
  std::vector<Object> matched = match_objects(program_.inputs, inputs);
  value_of_.emplace(program_.inputs, matched);
  strings = {};
  for (size_t i = 0; i < matched.size(); ++i) {
    with_context(str("input \"{}\"", program_.inputs[i].name), [&] { encode_strings(matched[i]); });
  }
  slots_ = std::move(matched);
  slots_.resize(program_.slots);
}

void Machine::encode_strings(Object& value) {
  for (Object& item : value.items) encode_strings(item);
  if (value.kind != Object::Kind::Tensor || value.tensor.dtype() != DType::String) return;
  value = Object::of(strings.encode(value.tensor.shape(), value.strings));
}

void Machine::end_run() {
  executor_.queue().wait();
  slots_.clear();
  pool_.trim();
  if (cpu_) cpu_->pool.trim();
  executor_.report_bad_index();
}

bool Machine::execute(const Instruction& instruction) {
  switch (instruction.kind) {
    using enum Instruction::Kind;
    case Run: run_stretch(instruction); break;
    case Bind:
      for (size_t i = 0; i < instruction.symbols.size(); ++i) {
        value_of_->set(instruction.symbols[i], (*value_of_)(instruction.sizes[i]));
      }
      break;
    case Read: read_sizes(instruction); break;
    case Narrow: blame(instruction, [&] { narrow(instruction); }); break;
    case External: blame(instruction, [&] { call_external(instruction); }); break;
    case Constant: load_constant(instruction); break;
    case Move: move_values(instruction); break;
    case Append:
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        slots_[instruction.results[i]].items.push_back(slots_[instruction.operands[i]]);
      }
      break;
    case Release:
      for (const int slot : instruction.operands) slots_[slot] = {};
      break;
    case Jump: return (*value_of_)(instruction.sizes[0]) == 0;
  }
  return false;
}

void Machine::run_stretch(const Instruction& instruction) {
  const std::vector<int64_t> sizes = (*value_of_)(instruction.sizes);
  const bool on_cpu = cpu_ && runs_on_cpu(program_, program_.stretches[instruction.number]);
  Executor& executor = on_cpu ? cpu_->executor : executor_;
  SizedProgram* sized = executor.find(instruction.number, sizes);
  if (sized == nullptr) sized = &executor.work_out(instruction.number, sizes, *value_of_);
  const DeviceKind device = executor.device.info.kind;

  std::vector<Placement> placements;
  for (const int slot : instruction.operands) {
    Object& input = tensor_in(slot);
    const int64_t bytes = input.tensor.bytes();
    if (bytes != sized->bytes(placements.size())) {
      fail("a tensor of the shape {} is not of its declared type", input.tensor.shape());
    }
    // Moved rather than staged, since later stretches may read it too.
    if (bytes > 0 && (input.device != device || !is_aligned(input.tensor.data()))) {
      fetch(input, on_cpu);
    }
    placements.push_back({{input.tensor.mutable_data(), device}, bytes});
  }
  const std::vector<Port>& outputs = program_.stretches[instruction.number].outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Object& output = slots_[instruction.results[i]];
    output = allocate_in(on_cpu, outputs[i].dtype, sized->output_shapes()[i]);
    placements.push_back({{output.tensor.mutable_data(), device}, output.tensor.bytes()});
  }
  const int64_t taken = (on_cpu ? cpu_->pool : pool_).taken_bytes();
  require_memory(taken + sized->arena_bytes(), executor.device.options, executor.device.info);
  executor.place(*sized, placements);
  executor.launch(*sized, placements);
  executor.report_bad_index();
}

void Machine::fetch(Object& input, bool to_cpu_part) {
  Object moved = allocate_in(to_cpu_part, input.tensor.dtype(), input.tensor.shape());
  copy(moved.tensor.mutable_data(), input.tensor.data(), input.tensor.bytes());
  // The CPU's kernels do not wait for the queue, be it to read a copy or to overwrite its source.
  if (cpu_) executor_.queue().drain();
  if (to_cpu_part) executor_.report_bad_index();
  input = std::move(moved);
}

Object Machine::allocate_in(bool cpu_part, DType dtype, Tensor::Sizes shape) {
  if (!cpu_part) return allocate(dtype, std::move(shape));
  const int64_t bytes = Tensor(dtype, shape, nullptr).bytes();
  return Object::of({dtype, std::move(shape), cpu_->pool.take(bytes)});
}

void Machine::read_sizes(const Instruction& instruction) {
  const Tensor elements = read(tensor_in(instruction.operands[0]));
  if (elements.count() != std::ssize(instruction.symbols)) {
    fail_at(instruction.origin,
            str("cannot read {} from the shape {}",
                counted(std::ssize(instruction.symbols), "size"), elements.shape()));
  }
  for (int64_t i = 0; i < elements.count(); ++i) {
    const Range range = instruction.symbols[i].range();
    const int64_t value = elements.get_int(i);
    const bool is_huge = elements.dtype() == DType::U64 && value < 0;
    value_of_->set(instruction.symbols[i],
                   is_huge ? range.max : std::clamp(value, range.min, range.max));
  }
}

void Machine::narrow(const Instruction& instruction) {
  const Object& value = slots_[instruction.operands[0]];
  match(
      value, {"", instruction.dtype, instruction.sizes, instruction.form}, instruction.symbols,
      [&](const Dim& symbol, int64_t size) { value_of_->set(symbol, size); },
      [&](const Dim& size) { return (*value_of_)(size); });
  slots_[instruction.results[0]] = value;
}

void Machine::call_external(const Instruction& instruction) {
  std::vector<Object> operands = operands_of(instruction, instruction.operands);
  const std::vector<int64_t> sizes = (*value_of_)(instruction.sizes);
  const external::UserFunction function = external::find_function(instruction.texts[0]);
  std::vector<Object> results =
      function({*this, operands, sizes, std::span(instruction.texts).subspan(1),
                instruction.results.size()});
  for (size_t i = 0; i < operands.size(); ++i) {
    slots_[instruction.operands[i]] = std::move(operands[i]);
  }
  set_results(instruction, std::move(results));
}

// What the next instruction releases need not be copied.
void Machine::move_values(const Instruction& instruction) {
  std::span<const int> spare;
  if (&instruction != &program_.script.back()) {
    const Instruction& next = *std::next(&instruction);
    if (next.kind == Instruction::Kind::Release) spare = next.operands;
  }
  set_results(instruction, operands_of(instruction, spare));
}

void Machine::load_constant(const Instruction& instruction) {
  const SharedBytes& bytes = program_.constants[instruction.number];
  const bool on_device = bytes.size >= kLeastBytesOnDevice && !cpu_;
  const void* data =
      on_device ? executor_.device.constants()[instruction.number] : bytes.data.get();
  const Tensor tensor(instruction.dtype, (*value_of_)(instruction.sizes),
                      {std::shared_ptr<void>(), static_cast<const std::byte*>(data)});
  slots_[instruction.results[0]] =
      Object::of(tensor, on_device ? executor_.device.info.kind : DeviceKind::Cpu);
}

Object& Machine::tensor_in(int slot) {
  if (slots_[slot].kind != Object::Kind::Tensor) fail("expected a tensor");
  return slots_[slot];
}

std::vector<Object> Machine::operands_of(const Instruction& instruction,
                                         std::span<const int> spare) {
  std::vector<Object> operands;
  operands.reserve(instruction.operands.size());
  for (const int slot : instruction.operands) {
    const bool takes = !slots_[slot].items.empty() && std::ranges::count(spare, slot) > 0 &&
                       std::ranges::count(instruction.operands, slot) == 1;
    operands.push_back(takes ? std::exchange(slots_[slot], {}) : slots_[slot]);
  }
  return operands;
}

void Machine::set_results(const Instruction& instruction, std::vector<Object> values) {
  if (values.size() != instruction.results.size()) {
    fail("expected {}, got {}", counted(std::ssize(instruction.results), "result"), values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) slots_[instruction.results[i]] = std::move(values[i]);
}

Tensor Machine::read(const Object& tensor) {
  if (tensor.device == DeviceKind::Cpu) return tensor.tensor;
  Tensor on_host(tensor.tensor.dtype(), tensor.tensor.shape());
  copy(on_host.mutable_data(), tensor.tensor.data(), on_host.bytes());
  executor_.queue().drain();
  executor_.report_bad_index();
  return on_host;
}

Object Machine::allocate(DType dtype, Tensor::Sizes shape) {
  const int64_t bytes = Tensor(dtype, shape, nullptr).bytes();
  return Object::of({dtype, std::move(shape), pool_.take(bytes)}, executor_.device.info.kind);
}

void Machine::copy(void* to, const void* from, int64_t bytes) {
  if (bytes > 0) executor_.queue().copy(to, from, bytes);
}

}  // namespace lissom::runtime
