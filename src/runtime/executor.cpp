#include "runtime/executor.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "runtime/alignment.h"
#include "runtime/memory_limit.h"
#include "runtime/selection.h"

namespace lissom::runtime {
namespace {

// For each stretch. This also bounds the number of CUDA graphs.
constexpr size_t kRememberedShapes = 128;

// All ones is a NaN in every floating-point type.
constexpr uint8_t kPoison = 0xff;

}  // namespace

Executor::Executor(const Device& device)
    : device(device),
      remembered_(std::max<size_t>(device.program.stretches.size(), 1) + 1),
      queue_(device.make_queue()) {}

void Executor::begin_run() {
  report_bad_index("an earlier run met an index that is out of range");
  statistics.arena_bytes = statistics.images = statistics.spilled_textures = 0;
}

SizedProgram* Executor::find(int stretch, const std::vector<int64_t>& sizes) {
  const auto found = remembered_[stretch].find(sizes);
  if (found == remembered_[stretch].end()) return nullptr;
  found->second.last_use = ++clock_;
  return &found->second.program;
}

SizedProgram& Executor::work_out(int stretch, const std::vector<int64_t>& sizes,
                                 const SymbolValues& value_of) {
  const Stretch& steps = device.program.script.empty()
                             ? stretch_of(device.program, plan_for(device.program, value_of))
                             : device.program.stretches[stretch];
  return work_out(stretch, steps, sizes, value_of);
}

SizedProgram& Executor::work_out(int number, const Stretch& steps,
                                 const std::vector<int64_t>& sizes, const SymbolValues& value_of) {
  SizedProgram program(device.program, steps, value_of, device.constants(), queue_->status(),
                       device.info.images,
                       [&](const Launch& launch) { return queue_->hand_over(launch, value_of); });
  int64_t bytes = program.arena_bytes();
  for (size_t i = 0; i < steps.outputs.size(); ++i) {
    require_memory(bytes += program.bytes(steps.inputs.size() + i), device.options, device.info);
  }
  for (const SizedLaunch& launch : program.launches()) {
    if (!launch.call) queue_->admit(launch);
  }
  ++statistics.shapes_prepared;

  auto& shapes = remembered_[number];
  if (shapes.size() == kRememberedShapes) {
    const auto last_use = [](const auto& entry) { return entry.second.last_use; };
    const auto oldest = std::ranges::min_element(shapes, {}, last_use);
    SizedProgram& old = oldest->second.program;
    if (old.library_calls() > 0) forgotten_.push_back(std::move(old));
    shapes.erase(oldest);
  }
  return shapes.emplace(sizes, Remembered{std::move(program), ++clock_}).first->second.program;
}

Placement Executor::placement_for(Pointer pointer, int64_t bytes, std::string_view role,
                                  std::string_view name) const {
  const DeviceKind own = device.info.kind;
  if (pointer.device != DeviceKind::Cpu && pointer.device != own) {
    fail("{} \"{}\" is in {} memory, but the model runs on the {}", role, name, pointer.device,
         own);
  }
  if (bytes > 0 && pointer.data == nullptr) fail("{} \"{}\" has no data", role, name);
  return {pointer, bytes, bytes > 0 && (pointer.device != own || !is_aligned(pointer.data))};
}

// Staged arrays lie above the program's own buffers.
void Executor::place(SizedProgram& program, std::span<Placement> placements) {
  if (!forgotten_.empty()) {
    queue_->drain();
    forgotten_.clear();
  }
  int64_t bytes = program.arena_bytes();
  for (Placement& at : placements) {
    // A library's arrays are aligned to more, and a CUDA graph cannot be told that they have moved.
    at.staged |= at.bytes > 0 && program.is_given_to_a_library(&at - placements.data());
    if (at.staged) bytes += padded(std::max(at.bytes, at.room));
  }
  require_memory(bytes, device.options, device.info);
  statistics.arena_bytes = std::max(statistics.arena_bytes, bytes);
  // With room to spare, an index that is clamped into an empty array still reads our memory.
  reserve(bytes + kPlacementAlignment);

  program.place_arena(arena_.get());
  std::byte* next = static_cast<std::byte*>(arena_.get()) + program.arena_bytes();
  for (size_t i = 0; i < placements.size(); ++i) {
    Placement& at = placements[i];
    at.start = at.staged || at.bytes == 0 ? next : at.caller.data;
    if (at.staged) next += padded(std::max(at.bytes, at.room));
    program.place(i, at.start);
  }

  const size_t inputs = placements.size() - program.output_shapes().size();
  if (device.options.poison) {
    queue_->fill(arena_.get(), kPoison, capacity_);
    for (const Placement& output : placements.subspan(inputs)) {
      if (output.bytes > 0 && !output.is_kept) queue_->fill(output.start, kPoison, output.bytes);
    }
  }
  for (const Placement& input : placements.first(inputs)) {
    if (input.staged) queue_->copy(input.start, input.caller.data, input.bytes);
  }
}

void Executor::launch(SizedProgram& program, std::span<const Placement> placements) {
  if (profile_) add_to_profile(program);
  if (queue_->launch(program)) ++statistics.graph_replays;
  for (const SizedTexture& texture : program.textures()) {
    if (texture.texel_bytes > 0)
      ++(texture.is_image ? statistics.images : statistics.spilled_textures);
  }
  statistics.library_calls += program.library_calls();
  for (const Placement& output : placements.last(program.output_shapes().size())) {
    if (output.staged) queue_->copy(output.caller.data, output.start, output.bytes);
  }
}

std::vector<LaunchTime> Executor::profile(const std::function<void()>& run, int repeats) {
  if (repeats < 1) fail("profiling takes at least one run, not {}", repeats);
  for (auto& shapes : remembered_) {
    for (auto& entry : shapes) entry.second.program.seconds.clear();
  }
  profile_ = {.repeats = repeats};
  try {
    run();
    synchronize();
  } catch (...) {
    profile_.reset();
    throw;
  }
  return std::exchange(profile_, std::nullopt)->launches;
}

// A stretch never writes what it is given, so running it many times changes no result.
void Executor::add_to_profile(SizedProgram& program) {
  if (program.seconds.empty()) program.seconds = queue_->time(program, profile_->repeats);
  for (size_t i = 0; i < program.launches().size(); ++i) {
    const SizedLaunch& launch = program.launches()[i];
    profile_->launches.push_back(
        {.kernel = name_of(device.program, *launch.step),
         .origin = launch.step->origin,
         .seconds = program.seconds[i],
         .work = {launch.flops, launch.bytes, launch.step->work.factor_bits},
         .step = launch.step});
  }
}

void Executor::reserve(int64_t bytes) {
  if (bytes <= capacity_) return;
  // Sizes that creep up must not move the arena every time.
  const int64_t limit = memory_limit(device.options, device.info);
  const int64_t wanted = std::max(bytes, std::min(capacity_ + capacity_ / 4, limit));
  queue_->drain();
  for (auto& shapes : remembered_) {
    for (auto& entry : shapes) entry.second.program.recording.reset();
  }
  arena_.reset();
  capacity_ = 0;
  arena_ = device.allocate(wanted, {});
  capacity_ = wanted;
}

void Executor::report_bad_index(std::string_view message) {
  const std::atomic_ref status(*queue_->status());
  if (status.load() == 0) return;
  const Step& step = device.program.steps.at(status.exchange(0) - 1);
  fail_at(std::get<Launch>(step).origin, message);
}

void Executor::synchronize() {
  queue_->wait();
  report_bad_index();
}

}  // namespace lissom::runtime
