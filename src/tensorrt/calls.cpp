#include "calls.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

#include "base/environment.h"
#include "base/error.h"

namespace lissom::tensorrt {
namespace {

thread_local Calls* listener = nullptr;

class Logger final : public nv::ILogger {
 public:
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kINFO) trace(message);
    if (severity > Severity::kERROR) return;
    if (listener != nullptr) return listener->hear(message);
    const std::scoped_lock lock(mutex_);
    unheard_ = message;
  }

  // The latest error on one of TensorRT's own threads.
  std::string take_unheard() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(unheard_, {});
  }

 private:
  std::mutex mutex_;
  std::string unheard_;
};

Logger& the_logger() {
  static auto* const never_deleted = new Logger;
  return *never_deleted;
}

}  // namespace

nv::ILogger* logger() { return &the_logger(); }

void trace(std::string_view message) {
  if (!is_switched_on("LISSOM_TENSORRT_LOG")) return;
  std::fputs(str("lissom: TensorRT: {}\n", message).c_str(), stderr);
}

Calls::Calls() : outer_(std::exchange(listener, this)) {}

Calls::~Calls() { listener = outer_; }

// Errors after the first follow from it, or mislead.
void Calls::hear(std::string_view error) {
  if (reason_.empty()) reason_ = error;
}

void Calls::refuse(std::string_view call, std::string_view subject) const {
  std::string reason = reason_.empty() ? the_logger().take_unheard() : reason_;
  std::ranges::replace(reason, '\n', ' ');
  fail("TensorRT's {} failed{}: {}", call, subject.empty() ? "" : str(" for \"{}\"", subject),
       reason.empty() ? "it gave no reason" : reason);
}

cuda::Handle context_of(const runtime::DeviceInfo& device) {
  if (device.kind != DeviceKind::Cuda) return nullptr;
  int handle = 0;
  cuda::driver().get_device(&handle, device.index);
  cuda::Handle context = nullptr;
  cuda::driver().retain_primary_context(&context, handle);
  return context;
}

nv::Dims to_dims(const std::vector<int64_t>& shape) {
  nv::Dims dims{};
  if (shape.size() > std::size(dims.d)) {
    fail("TensorRT takes ranks up to {}, and not the shape {}", std::size(dims.d), shape);
  }
  dims.nbDims = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, dims.d);
  return dims;
}

std::vector<int64_t> to_shape(const nv::Dims& dims) {
  return {dims.d, dims.d + std::max(dims.nbDims, 0)};
}

}  // namespace lissom::tensorrt
