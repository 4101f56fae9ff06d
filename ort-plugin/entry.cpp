// The two functions that the library exports.
#include <lissom/lissom.h>

#include <memory>
#include <vector>

#include "base/error.h"
#include "factory.h"

using namespace lissom::ort;

extern "C" {

// The GPUs come first, since a caller that asks for the provider by name gets the first device.
// They have a factory of their own, since one may offer only eight devices.
LISSOM_API OrtStatus* CreateEpFactories(const char* /*registration_name*/, const OrtApiBase* base,
                                        const OrtLogger* logger, OrtEpFactory** factories,
                                        size_t room, size_t* count) noexcept {
  if (OrtStatus* refusal = connect(*base, logger)) return refusal;
  return guard<OrtStatus*>("CreateEpFactories", [&] {
    std::vector<std::unique_ptr<Factory>> made;
    if (Gpus gpus = find_gpus(); !gpus.empty()) {
      made.push_back(std::make_unique<Factory>(std::move(gpus)));
    }
    made.push_back(std::make_unique<Factory>(Gpus()));
    if (made.size() > room) lissom::fail("there is no room for {} factories", made.size());
    for (*count = 0; *count < made.size(); ++*count) factories[*count] = made[*count].release();
  });
}

LISSOM_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  return guard<OrtStatus*>("ReleaseEpFactory", [&] {
    const std::unique_ptr<Factory> owned(static_cast<Factory*>(factory));
    owned->free_memory();
  });
}
}
