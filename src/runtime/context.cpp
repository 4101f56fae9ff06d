#include <algorithm>
#include <atomic>
#include <map>

#include "base/error.h"
#include "runtime/device.h"
#include "runtime/model.h"

namespace lissom::runtime {
namespace {

// This also bounds the number of CUDA graphs.
constexpr size_t kRememberedShapes = 128;

// All ones is a NaN in every floating-point type.
constexpr uint8_t kPoison = 0xff;

// Where one input or output is during a run.
struct Placement {
  Pointer caller;
  int64_t bytes = 0;
  bool staged = false;  // Kernels cannot use the caller's array, and use a copy in the arena.
  void* start = nullptr;
};

}  // namespace

class Context::State {
 public:
  explicit State(Model loaded)
      : model(std::move(loaded)), device_(*model.device_), queue_(device_.make_queue()) {}

  void run(std::span<const Array> inputs, const Allocator& allocate, Stream stream) {
    report_bad_index("an earlier run met an index that is out of range");
    SizedProgram& program = prepare(inputs);
    begin(program, allocate, stream);
    if (queue_->launch(program)) ++statistics.graph_replays;
    for (const Placement& output : outputs()) {
      if (output.staged) queue_->copy(output.caller.data, output.start, output.bytes);
    }
    ++statistics.runs;
    const auto on_host = [](const Placement& at) { return at.caller.device == DeviceKind::Cpu; };
    if (!stream || device_.info.kind == DeviceKind::Cpu ||
        std::ranges::any_of(placements_, on_host)) {
      synchronize();
    } else {
      queue_->leave();
    }
  }

  void synchronize() {
    queue_->wait();
    report_bad_index("an index is out of range");
  }

  std::vector<LaunchTime> profile(std::span<const Array> inputs, int repeats) {
    if (repeats < 1) fail("profiling takes at least one run, not {}", repeats);
    SizedProgram& program = prepare(inputs);
    std::vector<std::shared_ptr<void>> results;
    const auto allocate = [&](int output, std::span<const int64_t>) {
      results.push_back(model.allocate(program.bytes(inputs_.size() + output)));
      return Pointer{results.back().get(), device_.info.kind};
    };
    begin(program, allocate, {});
    const std::vector<double> seconds = queue_->time(program, repeats);
    synchronize();
    std::vector<LaunchTime> times;
    for (const SizedLaunch& launch : program.launches()) {
      times.push_back({device_.program.code[launch.step->kernel].name, launch.step->origin,
                       seconds[times.size()]});
    }
    return times;
  }

  const Model model;
  Statistics statistics;

 private:
  struct Remembered {
    SizedProgram program;
    int64_t last_use = 0;
  };
  using Shapes = std::map<std::vector<int64_t>, Remembered>;

  std::span<Placement> inputs() { return std::span(placements_).first(inputs_.size()); }
  std::span<Placement> outputs() { return std::span(placements_).subspan(inputs_.size()); }

  // Checks the inputs, and finds or works out what their sizes need.
  SizedProgram& prepare(std::span<const Array> inputs) {
    match_arrays(device_.program.inputs, inputs, "input", inputs_);
    sizes_.clear();
    for (const Array* input : inputs_) {
      sizes_.insert(sizes_.end(), input->shape.begin(), input->shape.end());
    }
    auto found = shapes_.find(sizes_);
    if (found == shapes_.end()) found = remember(work_out());
    found->second.last_use = ++clock_;
    return found->second.program;
  }

  SizedProgram work_out() {
    const SymbolValues value_of(device_.program.inputs, inputs_);
    SizedProgram program(device_.program, value_of, device_.constants(), queue_->status());
    for (const SizedLaunch& launch : program.launches()) queue_->admit(launch);
    ++statistics.shapes_prepared;
    return program;
  }

  Shapes::iterator remember(SizedProgram program) {
    if (shapes_.size() == kRememberedShapes) {
      const auto last_use = [](const auto& entry) { return entry.second.last_use; };
      shapes_.erase(std::ranges::min_element(shapes_, {}, last_use));
    }
    return shapes_.emplace(sizes_, Remembered{std::move(program)}).first;
  }

  // Does all that comes before the launches.
  void begin(SizedProgram& program, const Allocator& allocate, Stream stream) {
    const Program& source = device_.program;
    placements_.clear();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      add_placement(program, inputs_[i]->pointer, "input", source.inputs[i]);
    }
    for (int i = 0; i < std::ssize(source.outputs); ++i) {
      add_placement(program, allocate(i, program.output_shapes()[i]), "output", source.outputs[i]);
    }
    place(program);
    queue_->use(stream);
    if (device_.options.poison) poison();
    for (const Placement& input : inputs()) {
      if (input.staged) queue_->copy(input.start, input.caller.data, input.bytes);
    }
  }

  void add_placement(const SizedProgram& program, Pointer pointer, std::string_view role,
                     const Port& port) {
    const DeviceKind here = device_.info.kind;
    const int64_t bytes = program.bytes(placements_.size());
    if (pointer.device != DeviceKind::Cpu && pointer.device != here) {
      fail("{} \"{}\" is in {} memory, but the model runs on the {}", role, port.name,
           pointer.device, here);
    }
    if (bytes > 0 && pointer.data == nullptr) fail("{} \"{}\" has no data", role, port.name);
    const bool staged = bytes > 0 && (pointer.device != here || !is_aligned(pointer.data));
    placements_.push_back({pointer, bytes, staged, pointer.data});
  }

  // Staged arrays lie above the program's own buffers.
  void place(SizedProgram& program) {
    statistics.arena_bytes = program.arena_bytes();
    for (const Placement& at : placements_) {
      if (at.staged) statistics.arena_bytes += padded(at.bytes);
    }
    // With room to spare, an index that is clamped into an empty array still reads our memory.
    reserve(statistics.arena_bytes + kPlacementAlignment);
    program.place_arena(arena_.get());
    std::byte* next = static_cast<std::byte*>(arena_.get()) + program.arena_bytes();
    for (size_t i = 0; i < placements_.size(); ++i) {
      Placement& at = placements_[i];
      if (at.staged || at.bytes == 0) at.start = next;
      if (at.staged) next += padded(at.bytes);
      program.place(i, at.start);
    }
  }

  void reserve(int64_t bytes) {
    if (bytes <= capacity_) return;
    // Sizes that creep up must not move the arena every time.
    const int64_t wanted = std::max(bytes, capacity_ + capacity_ / 4);
    queue_->wait();
    for (auto& entry : shapes_) entry.second.program.recording.reset();
    arena_.reset();
    capacity_ = 0;
    arena_ = model.allocate(wanted);
    capacity_ = wanted;
  }

  void poison() {
    queue_->fill(arena_.get(), kPoison, capacity_);
    for (const Placement& output : outputs()) {
      if (output.bytes > 0) queue_->fill(output.start, kPoison, output.bytes);
    }
  }

  void report_bad_index(std::string_view message) {
    const std::atomic_ref status(*queue_->status());
    if (status.load() == 0) return;
    const Step& step = device_.program.steps.at(status.exchange(0) - 1);
    fail_at(std::get<Launch>(step).origin, message);
  }

  const Device& device_;
  std::shared_ptr<void> arena_;
  int64_t capacity_ = 0;
  Shapes shapes_;
  int64_t clock_ = 0;
  std::unique_ptr<Queue> queue_;  // Goes first, and so waits for work that uses the rest.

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
    const Array& output = *matched[position];
    if (!std::ranges::equal(output.shape, shape)) {
      fail("output \"{}\" must have the shape {} for these inputs, but has {}", output.name, shape,
           output.shape);
    }
    return output.pointer;
  };
  run(inputs, take, stream);
}

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs) {
  const Program& program = model().program();
  if (inputs.size() != program.inputs.size()) {
    fail("the model takes {} inputs, but is given {}", program.inputs.size(), inputs.size());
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

void Context::synchronize() { state_->synchronize(); }

std::vector<LaunchTime> Context::profile(std::span<const Array> inputs, int repeats) {
  return state_->profile(inputs, repeats);
}

Statistics Context::statistics() const { return state_->statistics; }
const Model& Context::model() const { return state_->model; }

}  // namespace lissom::runtime
