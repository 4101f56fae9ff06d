#include "emit/cuda/nvrtc.h"

#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/wheels.h"

namespace lissom::emit::cuda {
namespace {

namespace fs = std::filesystem;

// The few declarations that we need from nvrtc.h, so that building needs no toolkit.
struct Program;
using Status = int;
constexpr Status kInvalidOption = 5;

struct Nvrtc {
  int version;  // 1209 for 12.9.
  const char* (*describe)(Status);
  Status (*create)(Program**, const char*, const char*, int, const char* const*,
                   const char* const*);
  Status (*destroy)(Program**);
  Status (*compile)(Program*, int, const char* const*);
  Status (*log_size)(Program*, size_t*);
  Status (*log)(Program*, char*);
  Status (*cubin_size)(Program*, size_t*);
  Status (*cubin)(Program*, char*);
  Status (*ptx_size)(Program*, size_t*);
  Status (*ptx)(Program*, char*);
};

// NVIDIA's wheel, if it is installed beside our package, and then the system's library.
std::vector<fs::path> usual_places() {
  std::vector<fs::path> places;
  for (const char* file : {"cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"}) {
    for (const std::string& place : places_in_wheels(file)) places.emplace_back(place);
  }
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    places.emplace_back(name);
    places.push_back(fs::path("/usr/local/cuda/lib64") / name);
  }
  return places;
}

void* open_library() {
  if (const std::string chosen = environment("LISSOM_NVRTC"); !chosen.empty()) {
    if (void* library = dlopen(chosen.c_str(), RTLD_LAZY)) return library;
    fail("cannot open the NVRTC library that LISSOM_NVRTC names: {}", dlerror());
  }
  for (const fs::path& place : usual_places()) {
    if (void* library = dlopen(place.c_str(), RTLD_LAZY)) return library;
  }
  fail(
      "compiling for CUDA needs NVRTC 12 or 13, which was not found: install lissom's \"cuda\" "
      "extra or the CUDA toolkit, or set LISSOM_NVRTC to the path of libnvrtc.so");
}

template <class Function>
void find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail("the NVRTC library has no function {}", name);
}

Nvrtc open_nvrtc() {
  void* library = open_library();
  Nvrtc nvrtc{};
  find(library, "nvrtcGetErrorString", nvrtc.describe);
  find(library, "nvrtcCreateProgram", nvrtc.create);
  find(library, "nvrtcDestroyProgram", nvrtc.destroy);
  find(library, "nvrtcCompileProgram", nvrtc.compile);
  find(library, "nvrtcGetProgramLogSize", nvrtc.log_size);
  find(library, "nvrtcGetProgramLog", nvrtc.log);
  find(library, "nvrtcGetCUBINSize", nvrtc.cubin_size);
  find(library, "nvrtcGetCUBIN", nvrtc.cubin);
  find(library, "nvrtcGetPTXSize", nvrtc.ptx_size);
  find(library, "nvrtcGetPTX", nvrtc.ptx);

  Status (*get_version)(int*, int*) = nullptr;
  find(library, "nvrtcVersion", get_version);
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  nvrtc.version = 100 * major + minor;

  // NVRTC opens its companion by name alone, which finds it only if it is on the search path or
  // loaded already. If it is not beside NVRTC either, the first compile says so.
  Dl_info place{};
  dladdr(reinterpret_cast<void*>(get_version), &place);
  const std::string companion = str("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(fs::path(place.dli_fname).replace_filename(companion).c_str(), RTLD_LAZY);
  return nvrtc;
}

const Nvrtc& opened_nvrtc() {
  static const Nvrtc nvrtc = open_nvrtc();
  return nvrtc;
}

}  // namespace

int nvrtc_version() { return opened_nvrtc().version; }

std::string compile_to_cubin(const std::string& name, const std::string& source, int architecture,
                             std::string* ptx) {
  const Nvrtc& nvrtc = opened_nvrtc();
  const auto check = [&](Status status) {
    if (status != 0) fail("NVRTC failed on the kernel {}: {}", name, nvrtc.describe(status));
  };
  Program* created = nullptr;
  check(nvrtc.create(&created, source.c_str(), (name + ".cu").c_str(), 0, nullptr, nullptr));
  const auto destroy = [](Program* program) { opened_nvrtc().destroy(&program); };
  const std::unique_ptr<Program, decltype(destroy)> program(created);
  const auto read = [&](auto* get_size, auto* get) {
    size_t size = 0;
    check(get_size(program.get(), &size));
    std::string bytes(size, '\0');
    check(get(program.get(), bytes.data()));
    return bytes;
  };

  // Code for sm_100a runs on no other chip of its family, so only a kernel that needs it gets it.
  const auto has = [&](std::string_view word) { return source.find(word) != std::string::npos; };
  const bool is_specific =
      architecture == 90 || (architecture > 90 && (has("tcgen05") || has("setmaxnreg")));
  const std::string target = str("-arch=sm_{}{}", architecture, is_specific ? "a" : "");
  std::vector<const char*> options = {target.c_str(), "--disable-warnings"};
  if (nvrtc.version >= 1204) options.push_back("--minimal");   // Fewer declarations to parse.
  if (nvrtc.version >= 1209) options.push_back("--no-cache");  // Its cache would start the driver.
  const Status status =
      nvrtc.compile(program.get(), static_cast<int>(options.size()), options.data());
  if (status == kInvalidOption) {
    fail("NVRTC {}.{} cannot compile for sm_{}", nvrtc.version / 100, nvrtc.version % 100,
         architecture);
  }
  if (status != 0) {
    fail("NVRTC failed on the kernel {}: {}\n{}", name, nvrtc.describe(status),
         read(nvrtc.log_size, nvrtc.log).c_str());
  }
  if (ptx != nullptr) *ptx = read(nvrtc.ptx_size, nvrtc.ptx);
  return read(nvrtc.cubin_size, nvrtc.cubin);
}

}  // namespace lissom::emit::cuda
