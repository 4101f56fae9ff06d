#include "runtime/decoder_run.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/words.h"
#include "dim/analysis.h"

namespace lissom::runtime {
namespace {

std::vector<const Check*> checks_on(const Dim& symbol, const Program& program, const Entry& entry) {
  std::vector<const Check*> checks;
  std::unordered_set<Dim> seen;
  for (const Plan& plan : entry.plans) {
    for (int i = plan.first_step; i < plan.end_step; ++i) {
      const auto* check = std::get_if<Check>(&program.steps[i]);
      if (check == nullptr || !depends_on(check->condition, symbol)) continue;
      if (seen.insert(check->condition).second) checks.push_back(check);
    }
  }
  return checks;
}

void require_one_batch(std::span<const Port> ports, std::span<const Array* const> inputs,
                       const Dim& batch) {
  if (!batch.is_symbol()) return;
  const Array* first = nullptr;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].shape.empty() || ports[i].shape[0] != batch) continue;
    if (first == nullptr) first = inputs[i];
    if (inputs[i]->shape[0] == first->shape[0]) continue;
    fail("input \"{}\" has a batch of {}, but input \"{}\" has one of {}", inputs[i]->name,
         inputs[i]->shape[0], first->name, first->shape[0]);
  }
}

}  // namespace

DecoderRun::DecoderRun(Executor& executor)
    : executor_(executor), program_(executor.device.program) {
  if (!program_.decoder) return;
  for (const Entry& entry : program_.decoder->entries) {
    const EntrySizes sizes = entry.sizes();
    std::vector<Port> given(entry.given().begin(), entry.given().end());
    for (Port& port : given) std::ranges::replace(port.shape, sizes.capacity, Dim(kUnknownSize));
    entries_.push_back({entry, sizes, std::move(given), checks_on(sizes.past, program_, entry)});
  }
}

void DecoderRun::run(DecoderState& state, bool last_token_only, std::span<const Array> inputs,
                     const Allocator& allocate, Stream stream) {
  if (&state.model_.program() != &program_) fail("the state belongs to another model");
  executor_.begin_run();
  const Prepared& prepared = state.has_run_ ? entries_.front() : entries_.back();
  const SymbolValues value_of = bind(prepared, state, last_token_only, inputs);
  SizedProgram& sized = prepare(prepared, value_of);
  length_ = static_cast<int32_t>(state.length_);
  const bool has_host_arrays = place_arrays(prepared.entry, sized, allocate);

  Queue& queue = executor_.queue();
  // A queue's own stream waits for the default one.
  if (state.queued_ && state.last_queue_ != &queue) state.queued_(stream.value_or(nullptr));
  executor_.on_stream(stream, [&] {
    state.fit(std::span(sized.output_shapes()).last(program_.decoder->pasts.size()),
              value_of(prepared.sizes.capacity), queue, executor_.device.options.poison);
    for (size_t i = 0; i < state.caches_.size(); ++i) {
      placements_.push_back({.caller = {state.start(i), executor_.device.info.kind},
                             .bytes = state.caches_[i].bytes,
                             .is_kept = true});
    }
    executor_.place(sized, placements_);
    executor_.launch(sized, placements_);
  });
  ++executor_.statistics.runs;

  state.queued_ = nullptr;
  if (stream && !has_host_arrays) {
    queue.leave();
    state.queued_ = queue.completion();
    state.last_queue_ = &queue;
  } else {
    executor_.synchronize();
  }
  state.length_ += value_of(prepared.sizes.tokens);
  state.has_run_ = true;
}

SymbolValues DecoderRun::bind(const Prepared& prepared, const DecoderState& state,
                              bool last_token_only, std::span<const Array> inputs) {
  // The model has inputs that an entry does without, such as an encoder's states after the first
  // run.
  arrays_.clear();
  for (const Array& input : inputs) {
    if (std::ranges::count(prepared.given, input.name, &Port::name) == 0) {
      if (std::ranges::count(program_.decoder->pasts, input.name) > 0 &&
          std::ranges::count(entries_.back().given, input.name, &Port::name) == 0) {
        fail("input \"{}\" is a cache, which the state holds; leave it out", input.name);
      }
      if (std::ranges::count(program_.inputs, input.name, &Port::name) > 0) continue;
    }
    arrays_.push_back(input);
  }
  match_arrays(prepared.given, arrays_, "input", inputs_);
  require_one_batch(prepared.given, inputs_, prepared.sizes.batch);
  SymbolValues value_of(prepared.given, inputs_);

  const EntrySizes& sizes = prepared.sizes;
  const int64_t tokens = value_of(sizes.tokens);
  const int64_t total = state.length_ + tokens;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (size_t axis = 0; axis < inputs_[i]->shape.size(); ++axis) {
      if (prepared.given[i].shape[axis] != kUnknownSize || inputs_[i]->shape[axis] == total)
        continue;
      fail(
          "input \"{}\" has the shape {}, but axis {} must be {}: the state has {}, and the run "
          "adds {}",
          inputs_[i]->name, inputs_[i]->shape, axis, total, counted(state.length_, "token"),
          tokens);
    }
  }
  value_of.set(sizes.past, state.length_);
  value_of.set(sizes.capacity, state.capacity_for(total));
  value_of.set(sizes.kept, last_token_only ? std::min<int64_t>(tokens, 1) : tokens);
  for (const Dim& symbol : sizes.others) {
    const auto has_it = [&](const Port& port) {
      return std::ranges::count(port.shape, symbol) > 0;
    };
    if (std::ranges::any_of(prepared.given, has_it)) continue;
    const size_t cache = std::ranges::find_if(state.ports(), has_it) - state.ports().begin();
    value_of.set(symbol, state.caches_.at(cache).shape.at(state.axis_of(cache, symbol)));
  }
  return value_of;
}

SizedProgram& DecoderRun::prepare(const Prepared& prepared, const SymbolValues& value_of) {
  std::vector<int64_t> key = {&prepared - entries_.data()};
  for (const Port& input : prepared.entry.inputs) {
    for (const Dim& size : input.shape) {
      if (size != prepared.sizes.past) key.push_back(value_of(size));
    }
  }
  if (SizedProgram* found = executor_.find(executor_.entry_number(), key)) {
    for (const Check* check : prepared.late_checks) run_check(*check, value_of);
    return *found;
  }
  const auto is_taken = [&](const Plan& plan) { return value_of(plan.guard) != 0; };
  const Plan& plan = *std::ranges::find_if(prepared.entry.plans, is_taken);
  return executor_.work_out(executor_.entry_number(), prepared.entry.stretch(plan), key, value_of);
}

bool DecoderRun::place_arrays(const Entry& entry, const SizedProgram& sized,
                              const Allocator& allocate) {
  bool on_host = executor_.device.info.kind == DeviceKind::Cpu;
  placements_.clear();
  const auto add = [&](Pointer pointer, int64_t bytes, std::string_view role, const Port& port) {
    const int64_t room = sized.bytes(placements_.size());
    placements_.push_back(executor_.placement_for(pointer, bytes, role, port.name));
    placements_.back().room = room;
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    int64_t bytes = size_of(inputs_[i]->dtype);
    for (const int64_t size : inputs_[i]->shape) bytes *= size;
    add(inputs_[i]->pointer, bytes, "input", entry.inputs[i]);
    on_host |= inputs_[i]->pointer.device == DeviceKind::Cpu;
  }
  placements_.emplace_back();  // For the sizes, which have no elements.
  add({&length_}, sizeof length_, "input", entry.inputs.back());
  for (size_t i = 0; i + program_.decoder->pasts.size() < entry.outputs.size(); ++i) {
    const Pointer pointer = allocate(static_cast<int>(i), sized.output_shapes()[i]);
    add(pointer, sized.bytes(placements_.size()), "output", entry.outputs[i]);
    on_host |= pointer.device == DeviceKind::Cpu;
  }
  return on_host;
}

}  // namespace lissom::runtime
