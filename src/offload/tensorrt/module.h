// What the compiler and a TensorRT module (src/tensorrt) know of each other.
#pragma once

#include "offload/tensorrt/builder.h"
#include "runtime/libraries/tensorrt_module.h"

namespace lissom::offload::tensorrt {

// TensorRT's own functions.
struct Factories {
  runtime::libraries::tensorrt::Create create_builder;
  void* (*create_parser)(void* network, void* logger, int version);
};

// Exported as lissom_tensorrt_build_module. Its Builder gives bare engines, and caches nothing.
struct BuildModule {
  // Kernels are timed on `device`, if that is a GPU.
  std::unique_ptr<Builder> (*open)(const Factories& factories, const Settings& settings,
                                   const runtime::DeviceInfo& device);
};

}  // namespace lissom::offload::tensorrt
