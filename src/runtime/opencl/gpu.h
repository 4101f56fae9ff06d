// An OpenCL device and its memory, as all the models of a process share them.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "runtime/opencl/api.h"

namespace lissom::runtime::opencl {

struct Location {
  cl_mem buffer = nullptr;
  int64_t offset = 0;
};

// OpenCL's buffers have no addresses, and the rest of the runtime computes with addresses. So each
// buffer gets a range of the host's that is reserved and has no memory behind it.
class Gpu {
 public:
  // It lives until the process ends, since starting a driver again takes long.
  static Gpu& open(cl_device_id device);

  explicit Gpu(cl_device_id id);

  cl_device_id id() const { return id_; }
  cl_context context() const { return context_; }
  Owned<cl_command_queue> make_queue(cl_command_queue_properties properties = 0) const;

  // With `contents`, kernels may only read it.
  std::shared_ptr<void> allocate(int64_t bytes, const void* contents = nullptr);
  // Nothing for an address of the host's own.
  std::optional<Location> locate(const void* address) const;

  // Each side is the host's or the device's. The host's is done with when this returns.
  void copy(cl_command_queue queue, void* to, const void* from, int64_t bytes) const;
  void fill(cl_command_queue queue, void* to, uint8_t byte, int64_t bytes) const;

 private:
  struct Allocation {
    Owned<cl_mem> buffer;
    int64_t bytes = 0;
  };

  cl_device_id id_;
  cl_context context_;
  mutable std::mutex mutex_;
  std::map<uintptr_t, Allocation> allocations_;  // By their first address.
};

}  // namespace lissom::runtime::opencl
