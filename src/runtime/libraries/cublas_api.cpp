#include "runtime/libraries/cublas_api.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "base/environment.h"
#include "base/error.h"
#include "base/wheels.h"

namespace lissom::runtime::libraries::cublas {
namespace {

void* open_library() {
  if (const std::string chosen = environment("LISSOM_CUBLAS"); !chosen.empty()) {
    if (void* library = dlopen(chosen.c_str(), RTLD_LAZY)) return library;
    fail("cannot open the library that LISSOM_CUBLAS names: {}", dlerror());
  }
  std::vector<std::string> places = places_in_wheels("cu13/lib/libcublasLt.so.13");
  for (const std::string name : {"libcublasLt.so.13", "libcublasLt.so.12"}) {
    places.insert(places.end(), {name, "/usr/local/cuda/lib64/" + name});
  }
  for (const std::string& place : places) {
    if (void* library = dlopen(place.c_str(), RTLD_LAZY)) return library;
  }
  fail(
      "cuBLASLt 12 or 13 was not found: install lissom's \"cublas\" extra or the CUDA toolkit, or "
      "set LISSOM_CUBLAS to the path of libcublasLt.so");
}

}  // namespace

void* find_symbol(const char* name) {
  static void* const library = open_library();
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail("the cuBLASLt library has no function {}", name);
  return symbol;
}

void check(int status, const char* call) {
  if (status == 0) return;
  const auto describe =
      reinterpret_cast<const char* (*)(int)>(find_symbol("cublasLtGetStatusString"));
  fail("{} failed: {}", call, describe(status));
}

const Api& api() {
  static const Api found;
  return found;
}

Handle handle_for(int device_index) {
  static std::mutex mutex;
  static std::map<int, Handle> handles;
  const std::scoped_lock lock(mutex);
  Handle& handle = handles[device_index];
  if (handle == nullptr) api().create(&handle);
  return handle;
}

}  // namespace lissom::runtime::libraries::cublas
