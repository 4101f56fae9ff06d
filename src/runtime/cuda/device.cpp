#include "runtime/cuda/device.h"

#include "base/error.h"
#include "runtime/cpu_part.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/stream_pool.h"
#include "runtime/cuda/weights.h"

namespace lissom::runtime::cuda {
namespace {

int device_at(int index) {
  int present = 0;
  driver().count_devices(&present);
  if (index < 0 || index >= present) fail("CUDA sees {} GPU{}", present, present == 1 ? "" : "s");
  int device = 0;
  driver().get_device(&device, index);
  return device;
}

int attribute(int device, DeviceAttribute which) {
  int value = 0;
  driver().device_attribute(&value, which, device);
  return value;
}

// The one that other CUDA libraries in the process use, so that pointers and streams are shared.
// It is never released, since starting it again would cost each later model a good part of a
// second.
Handle primary_context(int device) {
  Handle context = nullptr;
  driver().retain_primary_context(&context, device);
  return context;
}

// Operations of one multiprocessor in one cycle, from NVIDIA's white papers. The half ones are
// dense, with sums in f32; a GeForce card does only half as many.
struct Rates {
  int f64;
  int f32;
  int half;
};

Rates rates_of(int architecture) {
  switch (architecture) {
    case 80: return {64, 128, 2048};
    case 90: return {128, 256, 4096};
    case 100: return {128, 256, 8192};
    default: return {4, 256, 1024};
  }
}

class CudaDevice final : public Device {
 public:
  CudaDevice(Program loaded, DeviceInfo found, const LoadOptions& chosen)
      : Device(std::move(loaded), std::move(found), chosen),
        device_(device_at(info.index)),
        context_(primary_context(device_)) {
    const Current current(context_);
    kernels_ = std::make_unique<Kernels>(context_, program,
                                         attribute(device_, DeviceAttribute::MostSharedBytes),
                                         info.architecture >= 90 && !options.serial_launch);
    weights_ = {context_, constants_for_gpu(program),
                [this](int64_t bytes) { return allocate(bytes, {}); }};
    offloads_ = std::make_unique<libraries::Offloads>(program, info);
  }

  std::span<const void* const> constants() const override { return weights_.addresses(); }
  std::unique_ptr<Queue> make_queue() const override {
    return cuda::make_queue(*kernels_, *offloads_);
  }

  std::shared_ptr<void> allocate(int64_t bytes, Stream stream) const override {
    const Current current(context_);
    try {
      return stream ? pool_->take(bytes, *stream) : make(context_, api_.allocate, api_.free, bytes);
    } catch (const Error& error) {
      fail("cannot allocate {} bytes on the GPU: {}", bytes, error.what());
    }
  }

  void copy(void* to, const void* from, int64_t bytes, Stream stream) const override {
    const Current current(context_);
    api_.copy(to, from, bytes, stream.value_or(nullptr));
    api_.synchronize_stream(stream.value_or(nullptr));
  }

  Peaks peaks(int64_t /*working_bytes*/) const override {
    const double cycles = 1e3 * attribute(device_, DeviceAttribute::Kilohertz) * info.processors;
    const double transfers = 2e3 * attribute(device_, DeviceAttribute::MemoryKilohertz);
    const Rates rates = rates_of(info.architecture);
    return {.bytes = transfers * attribute(device_, DeviceAttribute::MemoryBusBits) / 8,
            .f64 = cycles * rates.f64,
            .f32 = cycles * rates.f32,
            .tf32 = cycles * rates.half / 2,
            .half = cycles * rates.half,
            .int8 = cycles * rates.half * 2};
  }

 private:
  const Driver& api_ = driver();
  int device_;
  Handle context_;
  std::unique_ptr<Kernels> kernels_;
  Weights weights_;
  std::unique_ptr<libraries::Offloads> offloads_;
  std::shared_ptr<StreamPool> pool_ = std::make_shared<StreamPool>(context_);
};

}  // namespace

int count() {
  try {
    int present = 0;
    driver().count_devices(&present);
    return present;
  } catch (const Error&) {
    return 0;
  }
}

DeviceInfo describe(int index) {
  const int device = device_at(index);
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size(), device);
  size_t memory = 0;
  driver().device_memory(&memory, device);
  const int architecture =
      10 * attribute(device, DeviceAttribute::Major) + attribute(device, DeviceAttribute::Minor);
  return {.kind = DeviceKind::Cuda,
          .index = index,
          .name = name.data(),
          .target = str("sm_{}", architecture),
          .architecture = architecture,
          .processors = attribute(device, DeviceAttribute::Multiprocessors),
          .memory_bytes = static_cast<int64_t>(memory)};
}

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options) {
  return std::make_shared<CudaDevice>(std::move(program), std::move(info), options);
}

}  // namespace lissom::runtime::cuda
