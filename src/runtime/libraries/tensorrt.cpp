#include "base/error.h"
#include "runtime/libraries/library.h"

namespace lissom::runtime::libraries {

std::unique_ptr<Region> load_tensorrt(const SharedBytes& /*bytes*/, const DeviceInfo& /*device*/) {
  fail("this build of Lissom has no TensorRT module");
}

}  // namespace lissom::runtime::libraries
