#include "runtime/cuda/nvtx.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/wheels.h"

namespace lissom::runtime::cuda {
namespace {

struct Nvtx {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

Nvtx open_nvtx() {
  if (std::getenv("NVTX_INJECTION64_PATH") == nullptr) return {};
  std::vector<std::string> places = places_in_wheels("cu13/lib/libnvtx3interop.so.1");
  for (const std::string name : {"libnvtx3interop.so.1", "libnvToolsExt.so.1"}) {
    places.insert(places.end(), {name, "/usr/local/cuda/lib64/" + name});
  }
  for (const std::string& place : places) {
    void* library = dlopen(place.c_str(), RTLD_LAZY);
    if (library == nullptr) continue;
    const Nvtx found = {reinterpret_cast<int (*)(const char*)>(dlsym(library, "nvtxRangePushA")),
                        reinterpret_cast<int (*)()>(dlsym(library, "nvtxRangePop"))};
    if (found.push != nullptr && found.pop != nullptr) return found;
  }
  return {};
}

const Nvtx& nvtx() {
  static const Nvtx opened = open_nvtx();
  return opened;
}

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  if (nvtx().push != nullptr) nvtx().push(name);
}

NvtxRange::~NvtxRange() {
  if (nvtx().pop != nullptr) nvtx().pop();
}

}  // namespace lissom::runtime::cuda
