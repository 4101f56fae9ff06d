#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace lissom::runtime::cuda {
namespace {

void* library() {
  static void* const opened = [] {
    void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) fail("cannot open NVIDIA's driver: {}", dlerror());
    return handle;
  }();
  return opened;
}

const char* describe(int result, const char* how) {
  const char* text = nullptr;
  reinterpret_cast<int (*)(int, const char**)>(find_symbol(how))(result, &text);
  return text != nullptr ? text : "unknown error";
}

}  // namespace

void* find_symbol(const char* name) {
  void* symbol = dlsym(library(), name);
  if (symbol == nullptr) fail("NVIDIA's driver lacks {}: it must be of CUDA 12.3 or newer", name);
  return symbol;
}

void check(int result, const char* call) {
  if (result == 0) return;
  fail("{} failed: {} ({})", call, describe(result, "cuGetErrorString"),
       describe(result, "cuGetErrorName"));
}

const Driver& driver() {
  static const Driver started = [] {
    const Driver found;
    found.init(0);
    return found;
  }();
  return started;
}

uint64_t id_of(Handle stream) {
  uint64_t id = 0;
  driver().stream_id(stream, &id);
  return id;
}

Owned make_event(Handle context, unsigned flags) {
  return make(context, driver().create_event, driver().destroy_event, flags);
}

}  // namespace lissom::runtime::cuda
