#include "offload/tensorrt/builder.h"

#include "base/error.h"
#include "offload/tensorrt/module.h"
#include "runtime/libraries/tensorrt_loader.h"
#include "runtime/seal.h"

namespace lissom::offload::tensorrt {
namespace {

using runtime::DeviceInfo;
using runtime::digest;
using runtime::libraries::tensorrt::Installation;
using runtime::libraries::tensorrt::kRtxFamily;

std::string spell(const std::vector<Profile>& profiles) {
  std::string text;
  for (const Profile& profile : profiles) {
    for (const InputRange& range : profile) {
      text +=
          str("{} {} {}{}{}", digest(range.name), range.of_values, range.min, range.opt, range.max);
    }
    text += '\n';
  }
  return text;
}

// The GPU that TensorRT times its kernels on, if it does. Its engines fit no other kind.
DeviceInfo device_to_build_on(const Installation& found, const Settings& settings) {
  if (found.version().family == kRtxFamily || settings.target.device != DeviceKind::Cuda) return {};
  DeviceInfo device = with_context(str("{} needs a GPU to build engines on", found.version()), [&] {
    return runtime::find_device(DeviceKind::Cuda, settings.device_index);
  });
  const int wanted = settings.target.architecture;
  if (device.architecture < wanted || device.architecture / 10 != wanted / 10) {
    fail("{} builds engines only for the GPU at hand, which is {} and not {}", found.version(),
         device.target, settings.target.name);
  }
  return device;
}

class CachingBuilder final : public Builder {
 public:
  CachingBuilder(const Installation& found, const Settings& settings, const DeviceInfo& device)
      : version_(found.version()),
        cache_(settings.cache),
        circumstances_(str("{} {} {} {} {} {}", runtime::libraries::tensorrt::kModuleInterface,
                           version_, device.name, device.architecture, settings.workspace_bytes,
                           settings.allows_tf32)) {
    const Factories factories = {reinterpret_cast<decltype(Factories::create_builder)>(
                                     found.in_library("createInferBuilder_INTERNAL")),
                                 reinterpret_cast<decltype(Factories::create_parser)>(
                                     found.in_parser("createNvOnnxParser_INTERNAL"))};
    builder_ = static_cast<const BuildModule*>(found.in_module("lissom_tensorrt_build_module"))
                   ->open(factories, settings, device);
  }

  SharedBytes build(const Request& request) override {
    if (!cache_ || cache_->most_bytes() == 0) return build_anew(request);
    const std::string file = str("{}{}.engine", digest(request.onnx.text()),
                                 digest(circumstances_ + "\n" + spell(request.profiles)));
    if (auto engine = runtime::unseal(cache_->read(file))) return *std::move(engine);
    SharedBytes engine = build_anew(request);
    cache_->write(file, runtime::seal(engine.text()));
    return engine;
  }

 private:
  SharedBytes build_anew(const Request& request) {
    return stamp(version_, builder_->build(request).text());
  }

  runtime::libraries::tensorrt::Version version_;
  std::optional<CacheFolder> cache_;
  std::string circumstances_;  // All that shapes an engine besides its request.
  std::unique_ptr<Builder> builder_;
};

}  // namespace

std::unique_ptr<Builder> open_builder(const Settings& settings) {
  const Installation& found = runtime::libraries::tensorrt::open_installation();
  if (!found.can_build()) {
    fail("{} is the lean runtime of {}, which cannot build engines: install the whole of TensorRT",
         found.path(), found.version());
  }
  if (settings.target.device != DeviceKind::Cuda && !found.module().serves_cpu) {
    fail("TensorRT needs the device cuda or a target such as sm_89, and the target is {}",
         settings.target.name);
  }
  return std::make_unique<CachingBuilder>(found, settings, device_to_build_on(found, settings));
}

}  // namespace lissom::offload::tensorrt
