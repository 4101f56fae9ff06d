// Names what the runtime is doing for NVIDIA's profilers.
#pragma once

namespace lissom::runtime::cuda {

// An NVTX range on this thread, for as long as it lives. It does nothing unless a profiler started
// the process and NVIDIA's NVTX library is installed.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace lissom::runtime::cuda
