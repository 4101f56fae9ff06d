#include "offload/tensorrt/builder.h"

#include "base/error.h"

namespace lissom::offload::tensorrt {

std::unique_ptr<Builder> open_builder(const Settings& /*settings*/) {
  fail("this build of Lissom has no TensorRT module");
}

}  // namespace lissom::offload::tensorrt
