// The memory of the tensors that ONNX Runtime keeps on a GPU, or pinned on the host for it.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "backlog.h"
#include "guard.h"

namespace lissom::ort {

class Gpu;

// ONNX Runtime puts no arena over a plugin's allocator, so this one keeps what is freed. All
// sessions on the GPU share it.
class Allocator : public Callbacks<OrtAllocator> {
 public:
  Allocator(Gpu& gpu, OrtDeviceMemoryType type);

  const OrtMemoryInfo* info() const { return info_; }
  // Gives the driver back all that no tensor is in.
  void trim();

 private:
  struct Block {
    void* start;
    Backlog::Time freed;
  };

  void* allocate(size_t bytes) { return allocate_on(bytes, nullptr); }
  void* allocate_on(size_t bytes, OrtSyncStream* stream);
  void free(void* start);

  void* reuse(int64_t bytes, void* stream);
  void* take_from_driver(int64_t bytes);

  Gpu& gpu_;
  const bool is_pinned_;
  const Ort::MemoryInfo info_;

  std::mutex mutex_;
  std::unordered_map<void*, int64_t> sizes_;  // Of the blocks in use.
  std::multimap<int64_t, Block> idle_;        // By their size.
  int64_t used_bytes_ = 0;
  int64_t most_used_bytes_ = 0;
  int64_t idle_bytes_ = 0;
};

}  // namespace lissom::ort
