// Builds TensorRT engines from regions that are written as ONNX.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/cache_folder.h"
#include "base/file.h"
#include "kernel/target.h"
#include "offload/profile.h"

namespace lissom::offload::tensorrt {

struct Request {
  std::string name;
  SharedBytes onnx;               // Whole, with its weights, and strongly typed.
  std::vector<Profile> profiles;  // At least one. That of a static region is empty.
};

struct Settings {
  kernel::Target target;
  int device_index = 0;
  int64_t workspace_bytes = 0;  // 0 for TensorRT's own limit.
  bool allows_tf32 = false;
  std::optional<CacheFolder> cache;  // For engines.
};

// One serves all regions of a compile.
class Builder {
 public:
  virtual ~Builder() = default;

  // What runtime::libraries::load_tensorrt takes. After an Error, the region is left to our own
  // kernels.
  virtual SharedBytes build(const Request& request) = 0;
};

// Throws an Error that says what is missing, which fails the compile.
std::unique_ptr<Builder> open_builder(const Settings& settings);

}  // namespace lissom::offload::tensorrt
