// What ONNX Runtime asks for devices, and for a provider on one of them.
#pragma once

#include <lissom/lissom.hpp>
#include <memory>
#include <span>
#include <vector>

#include "gpu.h"

namespace lissom::ort {

class Factory : public Callbacks<OrtEpFactory> {
 public:
  // With no GPUs, it is the CPU's factory.
  explicit Factory(Gpus gpus);

  // Before it is destroyed, since that could not tell of a failure.
  void free_memory();

 private:
  using Listed = std::span<const OrtHardwareDevice* const>;
  struct ReleaseDevice {
    void operator()(OrtHardwareDevice* device) const;
  };

  const char* name() const { return kProviderName; }
  const char* vendor() const { return "Lissom"; }
  uint32_t vendor_id() const { return 0; }
  const char* version() const { return lissom_version(); }
  bool has_gpus() const { return !gpus_.empty(); }

  void offer_devices(const OrtHardwareDevice* const* listed, size_t listed_count,
                     OrtEpDevice** offered, size_t room, size_t* count);
  Ort::EpDevice offer_cpu(Listed listed);
  Ort::EpDevice offer_gpu(const Gpu& gpu, std::vector<const OrtHardwareDevice*>& unmatched);
  Ort::EpDevice offer(const OrtHardwareDevice* hardware, const std::string& device,
                      const Ort::KeyValuePairs& options);
  const OrtHardwareDevice* make_hardware(OrtHardwareDeviceType type, uint32_t vendor_id,
                                         const char* vendor, const Ort::KeyValuePairs& metadata);

  void make_provider(const OrtHardwareDevice* const* hardware,
                     const OrtKeyValuePairs* const* metadata, size_t count,
                     const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** made);
  void release_provider(OrtEp* provider);

  void find_allocator(const OrtMemoryInfo* info, const OrtKeyValuePairs* options,
                      OrtAllocator** found);
  void release_allocator(OrtAllocator* allocator);
  void make_data_transfer(OrtDataTransferImpl** made);
  void make_stream(const OrtMemoryDevice* memory, const OrtKeyValuePairs* options,
                   OrtSyncStreamImpl** made);

  Gpu& gpu_with(const OrtMemoryDevice* memory) const;

  Gpus gpus_;
  std::vector<std::unique_ptr<OrtHardwareDevice, ReleaseDevice>> unlisted_;
};

}  // namespace lissom::ort
