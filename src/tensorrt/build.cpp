// From a region's ONNX and its profiles to a serialised engine.
#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "calls.h"
#include "offload/tensorrt/module.h"

namespace lissom::tensorrt {
namespace {

using offload::InputRange;
using offload::Profile;
using offload::tensorrt::Builder;
using offload::tensorrt::Factories;
using offload::tensorrt::Request;
using offload::tensorrt::Settings;
using Numbers = std::vector<int64_t>;
using Selector = nv::OptProfileSelector;

// The versions that deprecate this have no other kind of network.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr uint32_t kStronglyTyped =
    1U << static_cast<uint32_t>(nv::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#pragma GCC diagnostic pop

// One input's place in a profile of TensorRT's. The first two functions return what it then holds.
struct Bounds {
  Numbers set_shape(Selector selector, const Numbers& shape) {
    calls.check(profile.setDimensions(name, selector, to_dims(shape)), "setDimensions", name);
    return to_shape(profile.getDimensions(name, selector));
  }

  Numbers set_values(Selector selector, const Numbers& values) {
    const auto count = static_cast<int32_t>(values.size());
#if LISSOM_TENSORRT_SINCE_10(11)
    calls.check(profile.setShapeValuesV2(name, selector, values.data(), count), "setShapeValuesV2",
                name);
    const auto* held = calls.check(profile.getShapeValuesV2(name, selector), "getShapeValuesV2");
#else
    // A value that does not fit will not read back.
    const std::vector<int32_t> narrow(values.begin(), values.end());
    calls.check(profile.setShapeValues(name, selector, narrow.data(), count), "setShapeValues",
                name);
    const auto* held = calls.check(profile.getShapeValues(name, selector), "getShapeValues");
#endif
    return {held, held + count};
  }

  void set(bool of_values, Selector selector, const Numbers& numbers) {
    const Numbers held = of_values ? set_values(selector, numbers) : set_shape(selector, numbers);
    if (held != numbers) fail("TensorRT took the bound {} of \"{}\" for {}", numbers, name, held);
  }

  Calls& calls;
  nv::IOptimizationProfile& profile;
  const char* name;
};

// The range that TensorRT needs for `input`, or null. It may use a size only for arithmetic, and
// then takes no bounds for it.
const InputRange* range_of(Calls& calls, const nv::ITensor& input, const Profile& profile) {
  const char* name = calls.check(input.getName(), "getName");
  const bool of_values = input.isShapeTensor();
  const Numbers shape = to_shape(input.getDimensions());
  if (!of_values && std::ranges::count(shape, -1) == 0) return nullptr;
  for (const InputRange& range : profile) {
    if (range.name == name && range.of_values == of_values) return &range;
  }
  fail("TensorRT needs bounds for the {} of \"{}\", and there are none",
       of_values ? "values" : "shape", name);
}

class EngineBuilder final : public Builder {
 public:
  EngineBuilder(const Factories& factories, const Settings& settings, cuda::Handle context)
      : factories_(factories),
        workspace_bytes_(settings.workspace_bytes),
        allows_tf32_(settings.allows_tf32),
        context_(context) {}

  SharedBytes build(const Request& request) override {
    const std::scoped_lock lock(mutex_);
    std::optional<cuda::Current> current;
    if (context_ != nullptr) current.emplace(context_);
    Calls calls;
    if (!builder_) start(calls);

    const std::unique_ptr<nv::INetworkDefinition> network(
        calls.check(builder_->createNetworkV2(kStronglyTyped), "createNetworkV2"));
    const auto parser = parse(calls, request, *network);  // It owns the weights.
    const auto config = configure(calls);
    for (size_t i = 0; i < request.profiles.size(); ++i) {
      const nv::IOptimizationProfile* profile = make_profile(calls, *network, request, i);
      calls.check(config->addOptimizationProfile(profile) == i, "addOptimizationProfile");
    }
    const std::shared_ptr<nv::IHostMemory> engine(
        calls.check(builder_->buildSerializedNetwork(*network, *config), "buildSerializedNetwork"));
    const auto* bytes = static_cast<const std::byte*>(calls.check(engine->data(), "data"));
    return {{engine, bytes}, engine->size()};
  }

 private:
  // Starting takes long, so one builder serves all regions, and none starts if all are cached.
  void start(Calls& calls) {
    void* made = factories_.create_builder(logger(), NV_TENSORRT_VERSION);
    builder_ = own(context_, static_cast<nv::IBuilder*>(calls.check(made, "createInferBuilder")));
  }

  std::unique_ptr<nvonnxparser::IParser> parse(Calls& calls, const Request& request,
                                               nv::INetworkDefinition& network) const {
    void* made = factories_.create_parser(&network, logger(), NV_ONNX_PARSER_VERSION);
    std::unique_ptr<nvonnxparser::IParser> parser(
        static_cast<nvonnxparser::IParser*>(calls.check(made, "createParser")));
    const bool is_parsed = parser->parse(request.onnx.data.get(), request.onnx.size);
    if (!is_parsed && parser->getNbErrors() > 0) {
      const nvonnxparser::IParserError* error = calls.check(parser->getError(0), "getError");
      calls.hear(error->desc());
      calls.check(false, "parse", error->nodeName() != nullptr ? error->nodeName() : "");
    }
    calls.check(is_parsed, "parse");
    return parser;
  }

  std::unique_ptr<nv::IBuilderConfig> configure(Calls& calls) const {
    std::unique_ptr<nv::IBuilderConfig> config(
        calls.check(builder_->createBuilderConfig(), "createBuilderConfig"));
    if (!allows_tf32_) {
      config->clearFlag(nv::BuilderFlag::kTF32);
      calls.check_log("clearFlag");
    }
    if (workspace_bytes_ > 0) {
      config->setMemoryPoolLimit(nv::MemoryPoolType::kWORKSPACE, workspace_bytes_);
      calls.check_log("setMemoryPoolLimit");
    }
    return config;
  }

  // The builder owns it.
  const nv::IOptimizationProfile* make_profile(Calls& calls, const nv::INetworkDefinition& network,
                                               const Request& request, size_t index) const {
    nv::IOptimizationProfile* profile =
        calls.check(builder_->createOptimizationProfile(), "createOptimizationProfile");
    for (int32_t i = 0; i < network.getNbInputs(); ++i) {
      const nv::ITensor* input = calls.check(network.getInput(i), "getInput");
      const InputRange* range = range_of(calls, *input, request.profiles[index]);
      if (range == nullptr) continue;
      Bounds bounds = {calls, *profile, range->name.c_str()};
      bounds.set(range->of_values, Selector::kMIN, range->min);
      bounds.set(range->of_values, Selector::kOPT, range->opt);
      bounds.set(range->of_values, Selector::kMAX, range->max);
      trace(str("{}, profile {}: {} of \"{}\": min {} opt {} max {}", request.name, index,
                range->of_values ? "values" : "shape", range->name, range->min, range->opt,
                range->max));
    }
    calls.check(profile->isValid(), "isValid");
    return profile;
  }

  Factories factories_;
  int64_t workspace_bytes_;
  bool allows_tf32_;
  cuda::Handle context_;
  std::mutex mutex_;
  std::shared_ptr<nv::IBuilder> builder_;
};

std::unique_ptr<Builder> open(const Factories& factories, const Settings& settings,
                              const runtime::DeviceInfo& device) {
  return std::make_unique<EngineBuilder>(factories, settings, context_of(device));
}

}  // namespace

extern "C" [[gnu::visibility("default")]]
const offload::tensorrt::BuildModule lissom_tensorrt_build_module = {open};

}  // namespace lissom::tensorrt
