// Loads an engine, and runs it with one execution context for each set of shapes.
#include <map>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "calls.h"
#include "runtime/alignment.h"
#include "runtime/libraries/tensorrt_module.h"

namespace lissom::tensorrt {
namespace {

using runtime::libraries::Arguments;
using runtime::libraries::Array;
using runtime::libraries::Size;
using runtime::libraries::tensorrt::Create;

#ifdef TRT_MAJOR_RTX
// It goes on to compile kernels for the shapes that it meets. A graph would keep the first ones.
constexpr bool kCanBeCaptured = false;
#else
constexpr bool kCanBeCaptured = true;
#endif

// TensorRT wants the device's own alignment for it, which is more than it wants for tensors.
constexpr int64_t kScratchAlignment = 512;

std::optional<nv::DataType> to_data_type(DType type) {
  switch (type) {
    case DType::Bool: return nv::DataType::kBOOL;
    case DType::I8: return nv::DataType::kINT8;
    case DType::U8: return nv::DataType::kUINT8;
    case DType::I32: return nv::DataType::kINT32;
    case DType::I64: return nv::DataType::kINT64;
    case DType::F16: return nv::DataType::kHALF;
    case DType::BF16: return nv::DataType::kBF16;
    case DType::F32: return nv::DataType::kFLOAT;
    case DType::F8E4M3FN: return nv::DataType::kFP8;
    default: return std::nullopt;
  }
}

// One of an engine's inputs or outputs.
struct Port {
  bool is_input;
  bool is_on_host;
  nv::DataType type;
};

using Ports = std::map<std::string, Port>;

Ports ports_of(Calls& calls, const nv::ICudaEngine& engine) {
  Ports ports;
  const int32_t count = calls.check(engine.getNbIOTensors(), "getNbIOTensors");
  for (int32_t i = 0; i < count; ++i) {
    const char* name = calls.check(engine.getIOTensorName(i), "getIOTensorName");
    Port& port = ports[name];
    port.is_input = engine.getTensorIOMode(name) == nv::TensorIOMode::kINPUT;
    calls.check_log("getTensorIOMode");
    port.is_on_host = engine.getTensorLocation(name) == nv::TensorLocation::kHOST;
    calls.check_log("getTensorLocation");
    port.type = engine.getTensorDataType(name);
    calls.check_log("getTensorDataType");
  }
  return ports;
}

// TensorRT trusts the addresses that it is given, so all that it assumes of them is checked first.
void check_arguments(const Ports& ports, const Arguments& arguments) {
  Ports unused = ports;
  const auto take = [&](const std::string& name, bool is_input, DType type) {
    const auto port = unused.extract(name);
    if (!port || port.mapped().is_input != is_input || port.mapped().type != to_data_type(type)) {
      fail("the engine has no {} \"{}\" of {}", is_input ? "input" : "output", name, type);
    }
    return port.mapped();
  };
  const auto take_array = [&](const Array& array, bool is_input) {
    if (take(array.name, is_input, array.dtype).is_on_host) {
      fail("the engine keeps \"{}\" on the host", array.name);
    }
  };
  for (const Array& input : arguments.inputs) take_array(input, true);
  for (const Array& output : arguments.outputs) take_array(output, false);
  for (const Size& size : arguments.sizes) take(size.name, true, DType::I64);
  if (unused.empty()) return;
  fail("the region has nothing for the engine's \"{}\"", unused.begin()->first);
}

// Where TensorRT reads a size, at each enqueue.
std::shared_ptr<void> place_size(int64_t value, const Port& port, cuda::Handle gpu) {
  struct alignas(runtime::kPlacementAlignment) Cell {
    int64_t value;
  };
  if (port.is_on_host || gpu == nullptr) return std::make_shared<Cell>(Cell{value});
  void* mapped = nullptr;  // A kernel reads it.
  cuda::driver().allocate_on_host(&mapped, sizeof(Cell), cuda::kHostMemoryMapped);
  *static_cast<int64_t*>(mapped) = value;
  return cuda::own(gpu, mapped, cuda::driver().free_on_host);
}

std::string describe(const Arguments& arguments) {
  std::string text = str("profile {} takes", arguments.profile);
  for (const Array& input : arguments.inputs) text += str(" {}{}", input.name, input.shape);
  for (const Size& size : arguments.sizes) text += str(" {}={}", size.name, size.value);
  return text;
}

class Execution final : public runtime::libraries::Call {
 public:
  Execution(std::shared_ptr<nv::IExecutionContext> context, const Ports& ports,
            const Arguments& arguments, cuda::Handle gpu)
      : context_(std::move(context)) {
    Calls calls;
    if (arguments.profile != 0) select_profile(calls, arguments.profile, gpu);
    for (const Array& input : arguments.inputs) {
      const char* name = names_.emplace_back(input.name).c_str();
      calls.check(context_->setInputShape(name, to_dims(input.shape)), "setInputShape", name);
    }
    for (const Size& size : arguments.sizes) {
      sizes_.push_back(place_size(size.value, ports.at(size.name), gpu));
      bind(calls, size.name, sizes_.back().get());
    }
    calls.check(context_->inferShapes(0, nullptr) == 0, "inferShapes");
    for (const Array& output : arguments.outputs) {
      check_shape(calls, output);
      names_.push_back(output.name);
    }
    scratch_bytes_ = static_cast<int64_t>(context_->updateDeviceMemorySizeForShapes());
    calls.check_log("updateDeviceMemorySizeForShapes");
    trace(describe(arguments));
  }

  int64_t scratch_bytes() const override { return scratch_bytes_ + kScratchAlignment; }
  bool can_be_captured() const override { return kCanBeCaptured; }

  void enqueue(std::span<void* const> arrays, void* scratch, void* stream) override {
    ensure(arrays.size() == names_.size(), "{} arrays for {} names", arrays.size(), names_.size());
    Calls calls;
    for (size_t i = 0; i < arrays.size(); ++i) bind(calls, names_[i], arrays[i]);
    size_t room = scratch_bytes();
    std::align(kScratchAlignment, scratch_bytes_, scratch, room);
#if LISSOM_TENSORRT_SINCE_10(1)
    context_->setDeviceMemoryV2(scratch, scratch_bytes_);
#else
    context_->setDeviceMemory(scratch);
#endif
    calls.check_log("setDeviceMemoryV2");
    calls.check(context_->enqueueV3(static_cast<cudaStream_t>(stream)), "enqueueV3");
  }

 private:
  // It may start copies, which have to end before an enqueue on any other stream.
  void select_profile(Calls& calls, int profile, cuda::Handle gpu) {
    cuda::Owned stream;
    if (gpu != nullptr) {
      stream = cuda::make(gpu, cuda::driver().create_stream, cuda::driver().destroy_stream, 0U);
    }
    calls.check(
        context_->setOptimizationProfileAsync(profile, static_cast<cudaStream_t>(stream.get())),
        "setOptimizationProfileAsync");
    if (stream) cuda::driver().synchronize_stream(stream.get());
  }

  void bind(Calls& calls, const std::string& name, void* address) {
    calls.check(context_->setTensorAddress(name.c_str(), address), "setTensorAddress", name);
  }

  void check_shape(Calls& calls, const Array& output) const {
    const nv::Dims dims = context_->getTensorShape(output.name.c_str());
    calls.check(dims.nbDims >= 0, "getTensorShape", output.name);
    if (to_shape(dims) != output.shape) {
      fail("TensorRT gives \"{}\" the shape {}, and not {}", output.name, to_shape(dims),
           output.shape);
    }
  }

  std::vector<std::shared_ptr<void>> sizes_;
  std::shared_ptr<nv::IExecutionContext> context_;
  std::vector<std::string> names_;  // Of the arrays.
  int64_t scratch_bytes_ = 0;
};

class Engine final : public runtime::libraries::Region {
 public:
  Engine(Create create_runtime, std::string_view bytes, cuda::Handle gpu) : gpu_(gpu) {
    Calls calls;
    void* made = calls.check(create_runtime(logger(), NV_TENSORRT_VERSION), "createInferRuntime");
    runtime_ = own(gpu_, static_cast<nv::IRuntime*>(made));
    engine_ = own(gpu_, calls.check(runtime_->deserializeCudaEngine(bytes.data(), bytes.size()),
                                    "deserializeCudaEngine"));
    ports_ = ports_of(calls, *engine_);
#ifdef TRT_MAJOR_RTX
    config_ = own(gpu_, calls.check(engine_->createRuntimeConfig(), "createRuntimeConfig"));
    config_->setExecutionContextAllocationStrategy(kScratchIsOurs);
    calls.check_log("setExecutionContextAllocationStrategy");
    kernels_ = own(gpu_, calls.check(config_->createRuntimeCache(), "createRuntimeCache"));
    calls.check(config_->setRuntimeCache(*kernels_), "setRuntimeCache");
#endif
  }

  std::unique_ptr<runtime::libraries::Call> prepare(const Arguments& arguments) const override {
    check_arguments(ports_, arguments);
    return std::make_unique<Execution>(make_context(), ports_, arguments, gpu_);
  }

 private:
  static constexpr auto kScratchIsOurs = nv::ExecutionContextAllocationStrategy::kUSER_MANAGED;

  std::shared_ptr<nv::IExecutionContext> make_context() const {
    const std::scoped_lock lock(mutex_);
    Calls calls;
#ifdef TRT_MAJOR_RTX
    nv::IExecutionContext* context = engine_->createExecutionContext(config_.get());
#else
    nv::IExecutionContext* context = engine_->createExecutionContext(kScratchIsOurs);
#endif
    return own(gpu_, calls.check(context, "createExecutionContext"));
  }

  cuda::Handle gpu_;
  // Each outlives those after it.
  std::shared_ptr<nv::IRuntime> runtime_;
  std::shared_ptr<nv::ICudaEngine> engine_;
#ifdef TRT_MAJOR_RTX
  std::shared_ptr<nv::IRuntimeCache> kernels_;  // So that only the first context compiles them.
  std::shared_ptr<nv::IRuntimeConfig> config_;
#endif
  Ports ports_;
  mutable std::mutex mutex_;
};

std::unique_ptr<runtime::libraries::Region> load(Create create_runtime, std::string_view engine,
                                                 const runtime::DeviceInfo& device) {
  return std::make_unique<Engine>(create_runtime, engine, context_of(device));
}

#ifdef LISSOM_TENSORRT_SERVES_CPU
constexpr bool kServesCpu = true;
#else
constexpr bool kServesCpu = false;
#endif

}  // namespace

extern "C" [[gnu::visibility("default")]]
const runtime::libraries::tensorrt::Module lissom_tensorrt_module = {
    runtime::libraries::tensorrt::kModuleInterface,
    {NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH, NV_TENSORRT_BUILD},
    kServesCpu,
    load};

}  // namespace lissom::tensorrt
