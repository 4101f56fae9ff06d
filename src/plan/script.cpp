#include "plan/script.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/ops/effects.h"
#include "graph/ops/host.h"
#include "graph/ops/regions.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "runtime/external/external.h"

namespace lissom::plan {
namespace {

using graph::Node;
using graph::Value;
using runtime::Instruction;
using Kind = Instruction::Kind;
using Slots = std::vector<int>;

Slots part_of(const Slots& slots, size_t first, size_t count) {
  const auto part = std::span(slots).subspan(first, count);
  return {part.begin(), part.end()};
}

// Those that the stretch's sizes depend on, in the order in which they are met.
Shape symbols_of(const runtime::Program& program, const runtime::Stretch& stretch) {
  Shape symbols;
  std::unordered_set<Dim> seen;
  const auto add = [&](const Shape& sizes) {
    for (const Dim& size : sizes) {
      for (const Dim& symbol : symbols_in(size)) {
        if (seen.insert(symbol).second) symbols.push_back(symbol);
      }
    }
  };
  for (const runtime::Port& port : stretch.inputs) add(port.shape);
  for (const runtime::Port& port : stretch.outputs) add(port.shape);
  for (int i = stretch.first_buffer; i < stretch.end_buffer; ++i) add({program.buffers[i].bytes});
  for (int i = stretch.first_step; i < stretch.end_step; ++i) {
    if (const auto* check = std::get_if<runtime::Check>(&program.steps[i])) {
      add({check->condition});
      continue;
    }
    const auto& launch = std::get<runtime::Launch>(program.steps[i]);
    add(launch.sizes);  // The grid and the shared memory follow from these.
    for (const runtime::Address& address : launch.addresses) add({address.offset});
  }
  return symbols;
}

// Writes the instructions of one function. Each value that outlives a stretch has a slot.
class FunctionPlanner {
 public:
  // The first `owned` inputs are of no use to the caller afterwards, unless they are outputs.
  FunctionPlanner(Draft& draft, const graph::Function& function, const Slots& inputs,
                  int64_t owned = 0)
      : draft_(draft),
        script_(draft.program.script),
        function_(function),
        dying_(function.nodes.size() + 1) {
    for (size_t i = 0; i < inputs.size(); ++i) slots_[function.inputs[i]] = inputs[i];
    for (const auto& node : function.nodes) {
      for (const Value operand : node->operands) last_use_[storage_of(operand)] = node->position;
    }
    for (const graph::Output& output : function.outputs) last_use_[output.value] = end();
    for (int i = 0; i < owned; ++i) {
      const int last = last_use_[function.inputs[i]];
      if (last < end()) dying_[last].push_back(inputs[i]);
    }
  }

  // `finish` takes the outputs from their slots.
  void plan(const std::function<void(const Slots& outputs)>& finish) && {
    for (int first = 0, next = 0; first < end(); first = next) {
      next = end_of_stretch(first);
      if (next == first) {
        add_host_node(*function_.nodes[next++]);
      } else {
        add_stretch(first, next);
      }
      release(first, next);
    }
    std::vector<Value> outputs;
    outputs.reserve(function_.outputs.size());
    for (const graph::Output& output : function_.outputs) outputs.push_back(output.value);
    finish(slots_of(outputs));
    release(end(), end() + 1);
  }

 private:
  int end() const { return static_cast<int>(function_.nodes.size()); }

  // The kernels of a stretch run on one device. The allocs and views between two calls belong to
  // the later one.
  int end_of_stretch(int first) const {
    std::optional<bool> on_gpu;
    int after_call = first;
    int next = first;
    for (; next < end() && !function_.nodes[next]->op.on_host(); ++next) {
      const auto* call = function_.nodes[next]->op.as<graph::Call>();
      if (call == nullptr) continue;
      const bool has_threads = draft_.kernels.at(call->kernel).thread != 0;
      if (on_gpu == !has_threads) return after_call;
      on_gpu = has_threads;
      after_call = next + 1;
    }
    return next;
  }

  size_t add(Instruction instruction) {
    script_.push_back(std::move(instruction));
    return script_.size() - 1;
  }

  size_t jump_unless(const Dim& condition) {
    return add({.kind = Kind::Jump, .sizes = {condition}});
  }
  void land(size_t jump) { script_[jump].number = static_cast<int>(script_.size()); }

  int new_slot(Value value) {
    const int slot = slots_[value] = draft_.program.slots++;
    dying_[std::max(last_use_[value], value.node->position)].push_back(slot);
    return slot;
  }

  Slots new_slots(const std::vector<Value>& values) {
    Slots slots(values.size());
    std::ranges::transform(values, slots.begin(), [&](Value value) { return new_slot(value); });
    return slots;
  }

  int slot_of(Value value) {
    if (const auto found = slots_.find(value); found != slots_.end()) return found->second;
    const auto* constant = value.made_by<graph::Constant>();
    if (constant == nullptr) {
      fail("{}: the host cannot take the result of {}", value.node->origin, value.node->op.name());
    }
    const int slot = new_slot(value);
    add({.kind = Kind::Constant,
         .results = {slot},
         .sizes = value.shape(),
         .number = draft_.number_of(constant->value),
         .dtype = value.dtype()});
    return slot;
  }

  Slots slots_of(const std::vector<Value>& values) {
    Slots slots(values.size());
    std::ranges::transform(values, slots.begin(), [&](Value value) { return slot_of(value); });
    return slots;
  }

  void release(int first, int next) {
    Slots slots;
    for (int i = first; i < next; ++i)
      slots.insert(slots.end(), dying_[i].begin(), dying_[i].end());
    if (!slots.empty()) add({.kind = Kind::Release, .operands = std::move(slots)});
  }

  void add_stretch(int first, int next) {
    const Nodes nodes = Nodes(function_.nodes).first(next).subspan(first);
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    std::unordered_set<Value> seen;
    for (const auto& node : nodes) {
      const bool is_alloc = node->op.as<graph::Alloc>() != nullptr;
      if (is_alloc && last_use_[node->result()] >= next) outputs.push_back(node->result());
      for (const Value operand : node->operands) {
        const Value storage = storage_of(operand);
        const bool is_held =
            slots_.contains(storage) && storage.made_by<graph::Constant>() == nullptr;
        if (is_held && seen.insert(storage).second) inputs.push_back(storage);
      }
    }
    runtime::Stretch stretch = plan_stretch(draft_, nodes, inputs, outputs);
    if (stretch.first_step == stretch.end_step && outputs.empty()) return;
    add({.kind = Kind::Run,
         .operands = slots_of(inputs),
         .results = new_slots(outputs),
         .sizes = symbols_of(draft_.program, stretch),
         .number = static_cast<int>(draft_.program.stretches.size())});
    draft_.program.stretches.push_back(std::move(stretch));
  }

  void add_host_node(const Node& node) {
    Instruction instruction{.origin = node.origin,
                            .operands = slots_of(node.operands),
                            .results = new_slots(graph::results_of(node)),
                            .symbols = graph::symbols_bound_by(node.op)};
    if (const auto* branches = node.op.as<graph::If>()) return add_if(*branches, instruction);
    if (const auto* loop = node.op.as<graph::Loop>()) return add_loop(*loop, instruction);

    if (const auto* bind = node.op.as<graph::Bind>()) {
      instruction.kind = Kind::Bind;
      instruction.sizes = bind->values;
    } else if (const auto* narrow = node.op.as<graph::Narrow>()) {
      instruction.kind = Kind::Narrow;
      instruction.sizes = narrow->type.shape;
      instruction.form = narrow->type.form;
      instruction.dtype = node.results[0].dtype;
    } else if (const std::optional<graph::External> external = as_external(node.op)) {
      if (external->function == "insert_item" && external->sizes.empty() &&
          node.operands.size() == 2 && node.results.size() == 1) {
        return add_append(node, instruction);
      }
      instruction.kind = Kind::External;
      instruction.sizes = external->sizes;
      instruction.texts = external->texts;
      instruction.texts.insert(instruction.texts.begin(), external->function);
      if (!runtime::external::is_built_in(external->function)) {
        return add_user_call(node, instruction);
      }
    } else if (node.op.as<graph::ToDevice>() != nullptr) {
      instruction.kind = Kind::Move;  // A stretch fetches its inputs from wherever they lie.
    } else {
      ensure(node.op.as<graph::Read>() != nullptr, "the host cannot run {}", node.op.name());
      instruction.kind = Kind::Read;
    }
    add(std::move(instruction));
  }

  // Kernels rely on the types that the call declares.
  void add_user_call(const Node& node, const Instruction& call) {
    add(call);
    for (size_t i = 0; i < call.results.size(); ++i) {
      const std::string what = str("result {} of \"{}\"", i, call.texts[0]);
      add({.kind = Kind::Narrow,
           .origin = node.origin.empty() ? what : str("{}: {}", node.origin, what),
           .operands = {call.results[i]},
           .results = {call.results[i]},
           .sizes = node.results[i].shape,
           .dtype = node.results[i].dtype,
           .form = node.results[i].form});
    }
  }

  // A sequence that is not used again grows in place, or filling one would take quadratic time.
  void add_append(const Node& node, const Instruction& call) {
    const int sequence = call.operands.at(0);
    add({Kind::Move, {}, {sequence}, call.results});
    if (std::erase(dying_[node.position], sequence) > 0) add({Kind::Release, {}, {sequence}});
    add({Kind::Append, {}, {call.operands.at(1)}, call.results});
  }

  void add_if(const graph::If& op, const Instruction& node) {
    std::vector<size_t> exits;
    size_t first = 0;
    for (size_t i = 0; i < op.regions.size(); ++i) {
      const graph::Function& region = *op.regions[i];
      const bool is_last = i == op.conditions.size();
      const size_t skip = is_last ? 0 : jump_unless(op.conditions[i]);
      FunctionPlanner(draft_, region, part_of(node.operands, first, region.inputs.size()))
          .plan([&](const Slots& outputs) {
            add({.kind = Kind::Move, .operands = outputs, .results = node.results});
          });
      first += region.inputs.size();
      if (is_last) break;
      exits.push_back(jump_unless(0));
      land(skip);
    }
    for (const size_t exit : exits) land(exit);
  }

  // The carried values live in the slots of their results.
  void add_loop(const graph::Loop& op, const Instruction& node) {
    const Dim& index = op.index.all[0];
    const Dim goes_on = Dim::symbol(index.name() + " goes on", {0, 1});
    const Slots carried = part_of(node.results, 0, op.carried);
    const Slots collected = part_of(node.results, op.carried, node.results.size() - op.carried);
    add({.kind = Kind::Move,
         .operands = part_of(node.operands, 0, op.carried),
         .results = carried});
    for (const int slot : collected) {
      add({.kind = Kind::External, .results = {slot}, .texts = {"make_sequence"}});
    }
    add({.kind = Kind::Bind, .symbols = {index, goes_on}, .sizes = {0, 1}});

    const size_t top = jump_unless(goes_on * less(index, op.count));
    Slots inputs = node.operands;
    std::ranges::copy(carried, inputs.begin());
    FunctionPlanner(draft_, *op.body[0], inputs, op.carried).plan([&](const Slots& outputs) {
      if (op.may_stop) {
        add({Kind::Read, node.origin, {outputs.back()}, {}, {goes_on}});
      }
      add({Kind::Append, {}, part_of(outputs, op.carried, collected.size()), collected});
      add({Kind::Move, {}, part_of(outputs, 0, op.carried), carried});
    });
    add({.kind = Kind::Bind, .symbols = {index}, .sizes = {index + 1}});
    add({.kind = Kind::Jump, .sizes = {0}, .number = static_cast<int>(top)});
    land(top);
  }

  Draft& draft_;
  std::vector<Instruction>& script_;
  const graph::Function& function_;
  std::unordered_map<Value, int> slots_;
  std::unordered_map<Value, int> last_use_;  // A node's position, or end() for an output.
  std::vector<Slots> dying_;                 // By the position of their last use.
};

}  // namespace

void plan_script(Draft& draft, const graph::Function& main) {
  Slots ports(main.inputs.size() + main.outputs.size());
  std::iota(ports.begin(), ports.end(), 0);
  draft.program.slots = static_cast<int>(ports.size());
  FunctionPlanner(draft, main, part_of(ports, 0, main.inputs.size()))
      .plan([&](const Slots& outputs) {
        draft.program.script.push_back(
            {Kind::Move, {}, outputs, part_of(ports, main.inputs.size(), outputs.size())});
      });
}

}  // namespace lissom::plan
