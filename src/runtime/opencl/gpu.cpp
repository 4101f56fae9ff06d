#include "runtime/opencl/gpu.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace lissom::runtime::opencl {
namespace {

cl_context make_context(cl_device_id device) {
  cl_int status = CL_SUCCESS;
  cl_context context = api().clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  check(status, "open the device");
  return context;
}

}  // namespace

Gpu& Gpu::open(cl_device_id device) {
  static std::mutex mutex;
  static auto& opened = *new std::map<cl_device_id, Gpu>;
  const std::scoped_lock lock(mutex);
  return opened.try_emplace(device, device).first->second;
}

Gpu::Gpu(cl_device_id id) : id_(id), context_(make_context(id)) {}

Owned<cl_command_queue> Gpu::make_queue(cl_command_queue_properties properties) const {
  return make("make a queue", api().clCreateCommandQueue, context_, id_, properties);
}

std::shared_ptr<void> Gpu::allocate(int64_t bytes, const void* contents) {
  const cl_mem_flags flags =
      contents != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  Owned<cl_mem> buffer = make(str("allocate {} bytes", bytes), api().clCreateBuffer, context_,
                              flags, bytes, const_cast<void*>(contents));
  // One byte more, so that the end of this range is the start of no other.
  void* start =
      mmap(nullptr, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) fail("cannot reserve {} addresses: {}", bytes, std::strerror(errno));
  {
    const std::scoped_lock lock(mutex_);
    allocations_[reinterpret_cast<uintptr_t>(start)] = {std::move(buffer), bytes};
  }
  return {start, [this, bytes](void* first) {
            const std::scoped_lock lock(mutex_);
            allocations_.erase(reinterpret_cast<uintptr_t>(first));
            munmap(first, bytes + 1);
          }};
}

std::optional<Location> Gpu::locate(const void* address) const {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const std::scoped_lock lock(mutex_);
  const auto after = allocations_.upper_bound(number);
  if (after == allocations_.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(after);
  const auto offset = static_cast<int64_t>(number - start);
  if (offset > allocation.bytes) return std::nullopt;
  return Location{allocation.buffer.get(), offset};
}

void Gpu::copy(cl_command_queue queue, void* to, const void* from, int64_t bytes) const {
  if (bytes == 0) return;
  const std::optional<Location> target = locate(to);
  const std::optional<Location> source = locate(from);
  if (target && source) {
    check(api().clEnqueueCopyBuffer(queue, source->buffer, target->buffer, source->offset,
                                    target->offset, bytes, 0, nullptr, nullptr),
          "copy an array");
  } else if (target) {
    check(api().clEnqueueWriteBuffer(queue, target->buffer, CL_TRUE, target->offset, bytes, from, 0,
                                     nullptr, nullptr),
          "copy an array to the device");
  } else if (source) {
    check(api().clEnqueueReadBuffer(queue, source->buffer, CL_TRUE, source->offset, bytes, to, 0,
                                    nullptr, nullptr),
          "copy an array from the device");
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Gpu::fill(cl_command_queue queue, void* to, uint8_t byte, int64_t bytes) const {
  const std::optional<Location> target = locate(to);
  if (!target) bug("only the device's memory can be filled");
  if (bytes == 0) return;
  check(api().clEnqueueFillBuffer(queue, target->buffer, &byte, 1, target->offset, bytes, 0,
                                  nullptr, nullptr),
        "fill an array");
}

}  // namespace lissom::runtime::opencl
