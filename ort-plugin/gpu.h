// The GPUs that CUDA sees.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "allocator.h"
#include "backlog.h"
#include "runtime/cuda/driver.h"

namespace lissom::ort {

namespace cuda = runtime::cuda;

// What all sessions on one GPU share.
class Gpu {
 public:
  explicit Gpu(int ordinal);

  // As ONNX Runtime or CUDA spells one: "0000:65:00.0".
  bool has_bus_id(std::string_view text) const;
  // The primary one, which is started when it is first needed.
  cuda::Handle context();

  // Without a stream, the copy is done on return.
  void copy(void* to, const void* from, size_t bytes, cuda::Handle stream);
  // Until what the backlog knows of that stream is done.
  void wait(cuda::Handle stream);

  const int ordinal;
  const std::string bus_id;
  Backlog backlog;
  Allocator memory{*this, OrtDeviceMemoryType_DEFAULT};
  Allocator pinned_memory{*this, OrtDeviceMemoryType_HOST_ACCESSIBLE};

 private:
  std::mutex mutex_;
  cuda::Handle context_ = nullptr;
};

// By their ordinals.
using Gpus = std::vector<std::unique_ptr<Gpu>>;

// With no driver or no GPU it logs that, and gives none. It throws if CUDA fails in any other way.
// Nothing else in the plugin asks CUDA what there is.
Gpus find_gpus();

// The ordinal of the GPU whose own or pinned memory that is; -1 for any other memory.
int ordinal_of(const OrtMemoryDevice* memory);
// Whether the host cannot reach the tensor.
bool is_on_a_gpu(const OrtValue* tensor);

}  // namespace lissom::ort
