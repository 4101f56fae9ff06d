// The double's builder and parser.
#include <NvOnnxParser.h>

#include <algorithm>
#include <deque>

#include "network.h"

namespace trt_double {
namespace {

using Selector = nv::OptProfileSelector;

struct Input final : nv::ITensor {
  explicit Input(Port described) : port(std::move(described)) {}

  const char* getName() const override {
    return call_or<const char*>(nullptr, "getName", [&] { return port.name.c_str(); });
  }
  nv::Dims getDimensions() const override { return to_dims(port.shape); }
  bool isShapeTensor() const override { return port.is_shape_tensor; }

  Port port;
};

struct Network final : nv::INetworkDefinition {
  explicit Network(const Life& builder) { life.needs(builder); }

  int32_t getNbInputs() const override { return static_cast<int32_t>(inputs.size()); }
  const nv::ITensor* getInput(int32_t index) const override {
    return call_or<const Input*>(nullptr, "getInput", [&] { return &inputs.at(index); });
  }

  Life life{"a network"};
  std::vector<Input> inputs;
  std::weak_ptr<const std::string> onnx;  // The parser's.
};

class Parser final : public nvonnxparser::IParser, nvonnxparser::IParserError {
 public:
  explicit Parser(Network& network) : network_(network) { life_.needs(network.life); }

  bool parse(const void* bytes, size_t size) override {
    has_failed_ = !call("parse", [&] {
      network_.onnx = onnx_ = std::make_shared<std::string>(static_cast<const char*>(bytes), size);
      for (const Port& port : read_ports(*onnx_)) {
        if (port.is_input) network_.inputs.emplace_back(port);
      }
    });
    if (has_failed_) reason_ = latest_error();
    return !has_failed_;
  }
  int getNbErrors() const override { return has_failed_ ? 1 : 0; }
  const IParserError* getError(int /*index*/) const override { return this; }

 private:
  const char* desc() const override { return reason_.c_str(); }
  const char* nodeName() const override { return "some node"; }

  Life life_{"a parser"};
  Network& network_;
  std::shared_ptr<const std::string> onnx_;
  bool has_failed_ = false;
  std::string reason_;
};

template <class Bounds>
auto& selected(Bounds& bounds, Selector selector) {
  return selector == Selector::kMIN   ? bounds.min
         : selector == Selector::kOPT ? bounds.opt
                                      : bounds.max;
}

struct OptimizationProfile final : nv::IOptimizationProfile {
  static bool set(Profile& profile, std::string_view function, const char* name, Selector selector,
                  const Numbers& numbers) {
    const char* which = selector == Selector::kMIN   ? "kMIN"
                        : selector == Selector::kOPT ? "kOPT"
                                                     : "kMAX";
    return call(str("{} {} {} {}", function, name, which, numbers),
                [&] { selected(profile[name], selector) = numbers; });
  }

  bool setDimensions(const char* name, Selector selector, const nv::Dims& dims) override {
    return set(shapes, "setDimensions", name, selector, to_numbers(dims));
  }
  nv::Dims getDimensions(const char* name, Selector selector) const override {
    return call_or(nv::Dims{-1}, "getDimensions",
                   [&] { return to_dims(selected(shapes.at(name), selector)); });
  }
  bool setShapeValuesV2(const char* name, Selector selector, const int64_t* numbers,
                        int32_t count) override {
    return set(values, "setShapeValuesV2", name, selector, {numbers, numbers + count});
  }
  const int64_t* getShapeValuesV2(const char* name, Selector selector) const override {
    return call_or<const int64_t*>(nullptr, "getShapeValuesV2",
                                   [&] { return selected(values.at(name), selector).data(); });
  }
  bool isValid() const override {
    return call("isValid", [&] {
      for (const Profile* profile : {&shapes, &values}) {
        for (const auto& [name, bounds] : *profile) {
          rule(bounds.holds(bounds.opt), "\"{}\" lacks min <= opt <= max", name);
        }
      }
    });
  }

  Profile shapes;
  Profile values;
};

void check_bounds(const Port& port, const Bounds& bounds) {
  if (port.is_shape_tensor) {
    const int64_t count = port.shape.empty() ? 1 : port.shape[0];
    rule(port.shape.size() <= 1 && count <= 64 && count == std::ssize(bounds.opt),
         "the shape tensor \"{}\" of {} has the values {}", port.name, port.shape, bounds.opt);
    return;
  }
  const auto fits = [](int64_t own, int64_t bound) { return own < 0 ? bound >= 0 : own == bound; };
  for (const Numbers* bound : {&bounds.min, &bounds.max}) {
    rule(std::ranges::equal(port.shape, *bound, fits), "\"{}\" of {} has the bound {}", port.name,
         port.shape, *bound);
  }
}

Profile checked_profile(const Network& network, const OptimizationProfile& given) {
  Profile profile;
  for (const Input& input : network.inputs) {
    const Port& port = input.port;
    if (!port.needs_bounds()) continue;
    const Profile& source = port.is_shape_tensor ? given.values : given.shapes;
    rule(source.contains(port.name), "a profile has no bounds for \"{}\"", port.name);
    check_bounds(port, profile[port.name] = source.at(port.name));
  }
  rule(profile.size() == given.values.size() + given.shapes.size(),
       "a profile has bounds for what takes none");
  return profile;
}

struct Config final : nv::IBuilderConfig {
  explicit Config(const Life& builder) { life.needs(builder); }

  void clearFlag(nv::BuilderFlag flag) override {
    call("clearFlag kTF32", [&] { rule(flag == nv::BuilderFlag::kTF32, "no such flag"); });
  }
  void setMemoryPoolLimit(nv::MemoryPoolType pool, size_t bytes) override {
    call(str("setMemoryPoolLimit {}", bytes),
         [&] { rule(pool == nv::MemoryPoolType::kWORKSPACE, "no such pool"); });
  }
  int32_t addOptimizationProfile(const nv::IOptimizationProfile* profile) override {
    return call_or(-1, "addOptimizationProfile", [&] {
      profiles.push_back(static_cast<const OptimizationProfile*>(profile));
      return static_cast<int>(profiles.size()) - 1;
    });
  }

  Life life{"a builder's configuration"};
  std::vector<const OptimizationProfile*> profiles;
};

struct HostMemory final : nv::IHostMemory {
  explicit HostMemory(std::string content) : bytes(std::move(content)) {}

  const void* data() const override {
    return call_or<const void*>(nullptr, "data", [&] { return bytes.data(); });
  }
  size_t size() const override { return bytes.size(); }

  Life life{"a serialised engine"};
  std::string bytes;
};

class Builder final : public nv::IBuilder {
 public:
  nv::INetworkDefinition* createNetworkV2(uint32_t flags) override {
    return call_or<Network*>(nullptr, "createNetworkV2", [&] {
      const auto typing = static_cast<uint32_t>(nv::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
      rule(flags == 1U << typing, "a network must be strongly typed");
      return new Network(life_);
    });
  }
  nv::IBuilderConfig* createBuilderConfig() override {
    return call_or<Config*>(nullptr, "createBuilderConfig", [&] { return new Config(life_); });
  }
  nv::IOptimizationProfile* createOptimizationProfile() override {
    return call_or<OptimizationProfile*>(nullptr, "createOptimizationProfile",
                                         [&] { return &profiles_.emplace_back(); });
  }

  nv::IHostMemory* buildSerializedNetwork(nv::INetworkDefinition& definition,
                                          nv::IBuilderConfig& config) override {
    return call_or<HostMemory*>(nullptr, "buildSerializedNetwork", [&] {
      const auto& network = static_cast<const Network&>(definition);
      const auto onnx = network.onnx.lock();
      rule(onnx != nullptr, "the parser owns the weights, and is gone");
      Plan plan = {version(), *onnx};
      for (const OptimizationProfile* profile : static_cast<const Config&>(config).profiles) {
        plan.profiles.push_back(checked_profile(network, *profile));
      }
      if (plan.profiles.empty()) plan.profiles = {checked_profile(network, {})};
      return new HostMemory(serialize(plan));
    });
  }

 private:
  Life life_{"a builder"};
  std::deque<OptimizationProfile> profiles_;
};

}  // namespace

DOUBLE_EXPORT void* createInferBuilder_INTERNAL(void* logger, int32_t headers_version) {
  greet(logger, headers_version);
  return call_or<nv::IBuilder*>(nullptr, "createInferBuilder", [] { return new Builder; });
}

DOUBLE_EXPORT void* createNvOnnxParser_INTERNAL(void* network, void* logger, int parser_version) {
  greet(logger, version());
  return call_or<nvonnxparser::IParser*>(nullptr, "createParser", [&] {
    rule(parser_version == NV_ONNX_PARSER_VERSION, "no such version of the parser");
    return new Parser(static_cast<Network&>(*static_cast<nv::INetworkDefinition*>(network)));
  });
}

}  // namespace trt_double
