// A program's offloaded regions, as loaded by their libraries. Whatever a library cannot take is
// left to our own kernels, with a warning.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/libraries/library.h"
#include "runtime/sized_program.h"

namespace lissom::runtime::libraries {

// Threads share it. The program must outlive it, and it the calls.
class Offloads {
 public:
  Offloads(const Program& program, const DeviceInfo& device);

  // As Queue::hand_over.
  std::shared_ptr<Call> prepare(const Launch& launch, const SymbolValues& value_of) const;

 private:
  void warn_once(std::atomic_flag& has_warned, size_t number, std::string_view cause) const;

  const Program& program_;
  std::vector<std::unique_ptr<Region>> regions_;  // Null for one that did not load.
  mutable std::atomic_flag has_warned_of_a_failure_;
  mutable std::atomic_flag has_warned_of_a_shape_;
};

// For a launch that has a call.
void enqueue(const SizedLaunch& launch, void* stream);

}  // namespace lissom::runtime::libraries
