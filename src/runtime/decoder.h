// The part of a program that runs with a state. Its steps and buffers follow the program's own.
#pragma once

#include "dim/entry_sizes.h"
#include "runtime/program.h"

namespace lissom::runtime {

// The inputs are the caller's and then those of EntrySizes; one of the caller's that has the
// capacity among its sizes really has the cached and the new tokens there. The outputs are the
// caller's and then the caches, which keep their elements from run to run.
struct Entry {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Plan> plans;

  std::span<const Port> given() const {
    return std::span(inputs).first(inputs.size() - EntrySizes::kOwnInputs);
  }
  EntrySizes sizes() const { return EntrySizes::of(inputs[given().size()].shape); }
  Stretch stretch(const Plan& plan) const {
    return {plan.first_step, plan.end_step, plan.first_buffer, plan.end_buffer, inputs, outputs};
  }
};

struct Decoder {
  std::vector<std::string> pasts;     // The program's inputs that are caches, in an entry's order.
  std::vector<std::string> presents;  // And its outputs that are.
  // The entry for runs with a past, and then that for a first run, if that differs.
  std::vector<Entry> entries;
  std::string refusal;  // Why there are none.

  std::span<const Port> caches(const Entry& entry) const {
    return std::span(entry.outputs).last(pasts.size());
  }
};

}  // namespace lissom::runtime
