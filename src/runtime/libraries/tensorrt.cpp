#include <cstring>

#include "base/error.h"
#include "runtime/libraries/library.h"
#include "runtime/libraries/tensorrt_loader.h"

namespace lissom::runtime::libraries {

std::unique_ptr<Region> load_tensorrt(const SharedBytes& bytes, const DeviceInfo& device) {
  tensorrt::Version version;
  if (bytes.size <= sizeof version) fail("the TensorRT engine is cut short");
  std::memcpy(&version, bytes.data.get(), sizeof version);

  return with_context(str("cannot load an engine that {} built", version), [&] {
    const tensorrt::Installation& found = tensorrt::open_installation(version.family);
    if (device.kind != DeviceKind::Cuda && !found.module().serves_cpu) {
      fail("TensorRT runs only on NVIDIA's GPUs");
    }
    const auto create =
        reinterpret_cast<tensorrt::Create>(found.in_library("createInferRuntime_INTERNAL"));
    return found.module().load(create, bytes.text().substr(sizeof version), device);
  });
}

}  // namespace lissom::runtime::libraries
