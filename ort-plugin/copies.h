// The two ways in which ONNX Runtime moves tensors to and from a GPU.
#pragma once

#include "gpu.h"

namespace lissom::ort {

// For a model's inputs and outputs, and for the user's own copies.
class DataTransfer : public Callbacks<OrtDataTransferImpl> {
 public:
  explicit DataTransfer(const Gpus& gpus);

 private:
  // The GPU to copy with, or null if the copy is none of ours.
  Gpu* gpu_between(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const;

  bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const;
  void copy(const OrtValue** from, OrtValue** to, OrtSyncStream** streams, size_t count) const;
  void release() { delete this; }

  const Gpus& gpus_;
};

// MemcpyFromHost and MemcpyToHost, which ONNX Runtime puts between its own nodes and ours.
Ort::KernelRegistry make_copy_kernels(Gpu& gpu);

}  // namespace lissom::ort
