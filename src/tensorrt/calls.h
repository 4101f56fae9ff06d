// What building and running share: TensorRT's errors, its objects' lives, and its sizes.
#pragma once

#include <NvInferRuntime.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/devices.h"

// Whether the headers have what came with a version of 10. RTX numbers its versions from 1.
#ifdef TRT_MAJOR_RTX
#define LISSOM_TENSORRT_SINCE_10(minor) 1
#else
#define LISSOM_TENSORRT_SINCE_10(minor) (NV_TENSORRT_MAJOR > 10 || NV_TENSORRT_MINOR >= (minor))
static_assert(NV_TENSORRT_MAJOR >= 10, "Lissom needs TensorRT 10 or later");
#endif

namespace lissom::tensorrt {

namespace nv = nvinfer1;
namespace cuda = runtime::cuda;

// It outlives everything.
nv::ILogger* logger();

// A line on the standard error, if LISSOM_TENSORRT_LOG is set.
void trace(std::string_view message);

// TensorRT's calls fail with null or false, and tell the logger why. While one of these lives, it
// hears what this thread's calls say.
class Calls {
 public:
  Calls();
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  ~Calls();

  // Returns `result`, or throws an Error with the first reason given since the previous check.
  template <class Result>
  Result check(Result result, std::string_view call, std::string_view subject = "") {
    if (!result) refuse(call, subject);
    reason_.clear();
    return result;
  }
  // For calls whose result does not tell.
  void check_log(std::string_view call) { check(reason_.empty(), call); }

  void hear(std::string_view error);

 private:
  [[noreturn]] void refuse(std::string_view call, std::string_view subject) const;

  Calls* outer_;
  std::string reason_;
};

// The CUDA context that TensorRT shares with our kernels. Null for a CPU.
cuda::Handle context_of(const runtime::DeviceInfo& device);

// Owns one of TensorRT's objects, which frees memory of that context when it is deleted.
template <class Object>
std::shared_ptr<Object> own(cuda::Handle context, Object* object) {
  if (context == nullptr) return std::shared_ptr<Object>(object);
  return {object, [context, &api = cuda::driver()](Object* dying) {
            if (!api.push_context.attempt(context)) return;  // The driver has shut down.
            delete dying;
            cuda::Handle popped = nullptr;
            api.pop_context.attempt(&popped);
          }};
}

// Throws an Error if the rank is too high.
nv::Dims to_dims(const std::vector<int64_t>& shape);
std::vector<int64_t> to_shape(const nv::Dims& dims);

}  // namespace lissom::tensorrt
