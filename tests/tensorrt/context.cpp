// The double's runtime, engine and execution context.
#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

#include "work.h"

namespace trt_double {
namespace {

using Strategy = nv::ExecutionContextAllocationStrategy;

struct Loaded {
  explicit Loaded(Plan given)
      : plan(std::move(given)),
        ports(read_ports(plan.onnx)),
        oracle(make_oracle(plan.onnx, ports)) {}

  const Port& port(std::string_view name) const {
    const auto found = std::ranges::find(ports, name, &Port::name);
    rule(found != ports.end(), "the engine has no tensor \"{}\"", name);
    return *found;
  }

  Plan plan;
  std::vector<Port> ports;
  Oracle oracle;
};

void check_address(const void* address, uintptr_t alignment) {
  rule(address != nullptr && reinterpret_cast<uintptr_t>(address) % alignment == 0,
       "an address is null, or is not aligned to {} bytes", alignment);
}

class Context final : public nv::IExecutionContext {
 public:
  explicit Context(const Loaded& engine) : engine_(engine) {}

  bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) override {
    return alone(str("setOptimizationProfileAsync {}", profile), [&] {
      rule(profile >= 0 && profile < std::ssize(engine_.plan.profiles), "no such profile");
      rule(shapes_.empty(), "the profile is set before the shapes");
      profile_ = profile;
      profile_stream_ = stream;
      has_profile_ = start_slow_copy(stream);
    });
  }

  bool setInputShape(const char* name, const nv::Dims& dims) override {
    const Numbers shape = to_numbers(dims);
    return alone(str("setInputShape {} {}", name, shape), [&] {
      const Port& port = engine_.port(name);
      rule(port.is_input, "that is an output");
      const bool varies = port.needs_bounds() && !port.is_shape_tensor;
      rule(varies ? bounds(port).holds(shape) : shape == port.shape, "it is outside the profile");
      shapes_[name] = shape;
      work_.reset();
    });
  }

  bool setTensorAddress(const char* name, void* address) override {
    return alone(str("setTensorAddress {}", name), [&] {
      check_address(address, 256);
      addresses_[engine_.port(name).name] = static_cast<char*>(address);
    });
  }

  int32_t inferShapes(int32_t /*most_names*/, const char** /*names*/) override {
    return alone("inferShapes", [&] { infer(); }) ? 0 : -1;
  }

  nv::Dims getTensorShape(const char* name) const override {
    return call_or(nv::Dims{-1}, str("getTensorShape {}", name), [&] {
      rule(work_.has_value(), "shapes have not been inferred");
      return to_dims(shapes_.at(engine_.port(name).name));
    });
  }

  size_t updateDeviceMemorySizeForShapes() override {
    alone("updateDeviceMemorySizeForShapes", [&] {
      rule(work_.has_value(), "shapes have not been inferred");
      scratch_needed_ = 1;
      for (const auto& [name, shape] : shapes_) scratch_needed_ += count_of(shape);
    });
    return scratch_needed_;
  }

  void setDeviceMemoryV2(void* memory, int64_t bytes) override {
    alone("setDeviceMemoryV2", [&] {
      check_address(memory, 512);
      scratch_ = {{bytes}, static_cast<char*>(memory), bytes};
    });
  }

  bool enqueueV3(cudaStream_t stream) override {
    return alone(stream == nullptr ? "enqueueV3 host" : "enqueueV3 device", [&] {
      rule(work_.has_value(), "shapes have not been inferred");
      rule(scratch_needed_ > 0 && scratch_.bytes >= scratch_needed_, "scratch memory is lacking");
      rule(!has_profile_ || *has_profile_ || stream == profile_stream_,
           "the profile is still being set on another stream");
      Operands operands = {.scratch = scratch_};
      for (const Port& port : engine_.ports) {
        (port.is_input ? operands.inputs : operands.outputs).push_back(operand(port));
        rule(!port.is_shape_tensor || values(port) == inferred_from_.at(port.name),
             "\"{}\" has changed since shapes were inferred", port.name);
      }
      work_->enqueue(operands, stream);
    });
  }

  Life life{"an execution context"};

 private:
  bool alone(const std::string& spelling, const std::function<void()>& work) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return call(spelling, [&] {
      rule(lock.owns_lock(), "two threads use one context");
      work();
    });
  }

  const Bounds& bounds(const Port& port) const {
    return engine_.plan.profiles[profile_].at(port.name);
  }

  Operand operand(const Port& port) const {
    rule(addresses_.contains(port.name), "\"{}\" has no address", port.name);
    const Numbers& shape = shapes_.at(port.name);
    return {shape, addresses_.at(port.name), count_of(shape) * port.element_bytes(),
            port.is_shape_tensor};
  }

  Numbers values(const Port& port) const {
    rule(port.type() == nv::DataType::kINT64, "\"{}\" is no tensor of i64", port.name);
    const Operand tensor = operand(port);
    const auto* first = reinterpret_cast<const int64_t*>(tensor.address);
    return {first, first + count_of(tensor.shape)};
  }

  // Any elements give the same shapes, so long as they are neither bad divisors nor bad indices.
  HostTensor sample(const Port& port, char element) {
    if (std::ranges::count(port.shape, -1) == 0) shapes_[port.name] = port.shape;
    rule(shapes_.contains(port.name), "\"{}\" has no shape", port.name);
    const Numbers& shape = shapes_.at(port.name);
    HostTensor tensor = {shape, std::string(count_of(shape) * port.element_bytes(), '\0')};
    for (size_t i = 0; i < tensor.bytes.size(); i += port.element_bytes()) {
      tensor.bytes[i] = element;
    }
    if (port.is_shape_tensor) {
      const Numbers& numbers = inferred_from_[port.name] = values(port);
      rule(bounds(port).holds(numbers), "\"{}\" is {}, outside the profile", port.name, numbers);
      std::memcpy(tensor.bytes.data(), numbers.data(), tensor.bytes.size());
    }
    return tensor;
  }

  std::vector<HostTensor> rehearse(char element) {
    std::vector<HostTensor> inputs;
    for (const Port& port : engine_.ports) {
      if (port.is_input) inputs.push_back(sample(port, element));
    }
    return engine_.oracle(std::move(inputs));
  }

  void infer() {
    std::vector<HostTensor> outputs;
    try {
      outputs = rehearse(1);
    } catch (const std::exception&) {
      outputs = rehearse(0);
    }
    auto output = outputs.begin();
    for (const Port& port : engine_.ports) {
      if (!port.is_input) shapes_[port.name] = output++->shape;
    }
    scratch_needed_ = 0;
    work_.emplace(engine_.oracle);
  }

  const Loaded& engine_;
  std::mutex mutex_;
  int32_t profile_ = 0;
  cudaStream_t profile_stream_ = nullptr;
  std::shared_ptr<std::atomic<bool>> has_profile_;
  std::map<std::string, Numbers> shapes_;
  std::map<std::string, Numbers> inferred_from_;
  std::map<std::string, char*> addresses_;
  int64_t scratch_needed_ = 0;
  Operand scratch_;
  std::optional<Work> work_;
};

struct RuntimeCache final : nv::IRuntimeCache {
  Life life{"a runtime cache"};
};

struct RuntimeConfig final : nv::IRuntimeConfig {
  explicit RuntimeConfig(const Life& engine) { life.needs(engine); }

  void setExecutionContextAllocationStrategy(Strategy how) override {
    call("setExecutionContextAllocationStrategy", [&] { strategy = how; });
  }
  nv::IRuntimeCache* createRuntimeCache() const override {
    return call_or<RuntimeCache*>(nullptr, "createRuntimeCache", [] { return new RuntimeCache; });
  }
  bool setRuntimeCache(const nv::IRuntimeCache& cache) override {
    return call("setRuntimeCache",
                [&] { life.needs(static_cast<const RuntimeCache&>(cache).life); });
  }

  Life life{"a runtime's configuration"};
  Strategy strategy = Strategy::kSTATIC;
};

class Engine final : public nv::ICudaEngine {
 public:
  Engine(const Life& runtime, Plan plan) : loaded_(std::move(plan)) { life_.needs(runtime); }

  int32_t getNbIOTensors() const override {
    return call_or(0, "getNbIOTensors", [&] { return static_cast<int32_t>(loaded_.ports.size()); });
  }
  // In an order that is no use to a caller who binds by position.
  const char* getIOTensorName(int32_t index) const override {
    return call_or<const char*>(nullptr, "getIOTensorName", [&] {
      return loaded_.ports.at(loaded_.ports.size() - 1 - index).name.c_str();
    });
  }
  nv::TensorIOMode getTensorIOMode(const char* name) const override {
    using enum nv::TensorIOMode;
    return call_or(kOUTPUT, "getTensorIOMode",
                   [&] { return loaded_.port(name).is_input ? kINPUT : kOUTPUT; });
  }
  nv::TensorLocation getTensorLocation(const char* name) const override {
    using enum nv::TensorLocation;
    return call_or(kDEVICE, "getTensorLocation",
                   [&] { return loaded_.port(name).is_shape_tensor ? kHOST : kDEVICE; });
  }
  nv::DataType getTensorDataType(const char* name) const override {
    return call_or(nv::DataType::kFLOAT, "getTensorDataType",
                   [&] { return loaded_.port(name).type(); });
  }

  nv::IRuntimeConfig* createRuntimeConfig() override {
    return call_or<RuntimeConfig*>(nullptr, "createRuntimeConfig",
                                   [&] { return new RuntimeConfig(life_); });
  }
  nv::IExecutionContext* createExecutionContext(Strategy how) override {
    return make_context(how, life_);
  }
  nv::IExecutionContext* createExecutionContext(nv::IRuntimeConfig* given) override {
    const auto& config = static_cast<const RuntimeConfig&>(*given);
    return make_context(config.strategy, config.life);
  }

 private:
  Context* make_context(Strategy how, const Life& needed) const {
    return call_or<Context*>(nullptr, "createExecutionContext", [&] {
      rule(how == Strategy::kUSER_MANAGED, "each context would have scratch memory of its own");
      auto* context = new Context(loaded_);
      context->life.needs(needed);
      return context;
    });
  }

  Life life_{"an engine"};
  Loaded loaded_;
};

class Runtime final : public nv::IRuntime {
 public:
  nv::ICudaEngine* deserializeCudaEngine(const void* bytes, size_t size) override {
    return call_or<Engine*>(nullptr, "deserializeCudaEngine", [&] {
      Plan plan = deserialize({static_cast<const char*>(bytes), size});
      if (plan.version != version()) lissom::fail("the engine is of another version");
      return new Engine(life_, std::move(plan));
    });
  }

 private:
  Life life_{"a runtime"};
};

}  // namespace

DOUBLE_EXPORT void* createInferRuntime_INTERNAL(void* logger, int32_t headers_version) {
  greet(logger, headers_version);
  return call_or<nv::IRuntime*>(nullptr, "createInferRuntime", [] { return new Runtime; });
}

}  // namespace trt_double
