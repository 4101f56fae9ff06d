// What each kind of device does for the rest of the runtime.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "runtime/array.h"
#include "runtime/completion.h"
#include "runtime/devices.h"
#include "runtime/load_options.h"
#include "runtime/peaks.h"
#include "runtime/sized_program.h"

namespace lissom::runtime {

// One context's line of work. What is put on it happens in order, and at the latest by wait().
class Queue {
 public:
  virtual ~Queue() = default;

  // Where kernels report a bad index. The host and the device both reach it at this address.
  virtual int32_t* status() = 0;
  // Throws an Error if the launch is beyond the device's limits.
  virtual void admit(const SizedLaunch& launch) = 0;

  // The library's call for the launch of an offload; null if our own kernels are to do its work.
  virtual std::shared_ptr<libraries::Call> hand_over(const Launch& /*launch*/,
                                                     const SymbolValues& /*value_of*/) {
    return nullptr;
  }

  // Later work goes to this stream, or to the queue's own; earlier work still comes before it.
  virtual void use(Stream stream) = 0;
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void fill(void* to, uint8_t byte, int64_t bytes) = 0;
  // Tells whether it did so by replaying the program's recording.
  virtual bool launch(SizedProgram& program) = 0;
  // Waits for the work so far, in the middle of a run.
  virtual void drain() = 0;
  // Ends a run that is not waited for. After this, or wait(), the stream is no longer used.
  virtual void leave() = 0;
  virtual void wait() = 0;
  virtual Completion completion() const = 0;

  // The seconds that each launch adds to a run, as the median of `repeats` runs.
  virtual std::vector<double> time(SizedProgram& program, int repeats) = 0;
};

// A device with a program's code and constants on it. Threads share it.
class Device {
 public:
  Device(Program loaded, DeviceInfo found, const LoadOptions& chosen)
      : program(std::move(loaded)), info(std::move(found)), options(chosen) {}
  virtual ~Device() = default;

  virtual std::span<const void* const> constants() const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;
  // As Model's functions of these names. Memory is aligned to kPlacementAlignment.
  virtual std::shared_ptr<void> allocate(int64_t bytes, Stream stream) const = 0;
  virtual void copy(void* to, const void* from, int64_t bytes, Stream stream) const = 0;

  virtual Peaks peaks(int64_t working_bytes) const = 0;

  const Program program;
  const DeviceInfo info;
  const LoadOptions options;
};

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace lissom::runtime
