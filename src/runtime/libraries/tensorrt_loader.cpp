#include "runtime/libraries/tensorrt_loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/wheels.h"

namespace lissom::runtime::libraries::tensorrt {
namespace {

namespace fs = std::filesystem;

constexpr int kPrivately = RTLD_LAZY | RTLD_LOCAL;

fs::path file_that_holds(const void* symbol) {
  Dl_info place{};
  dladdr(symbol, &place);
  return fs::absolute(place.dli_fname);
}

void* open_file(const std::string& path, std::string_view what) {
  void* library = dlopen(path.c_str(), kPrivately);
  if (library == nullptr) fail("cannot open {}: {}", what, dlerror());
  return library;
}

void* find_in(void* library, const char* symbol, std::string_view what) {
  void* found = dlsym(library, symbol);
  if (found == nullptr) fail("{} has no function {}", what, symbol);
  return found;
}

fs::path module_folder() {
  std::string named = environment("LISSOM_TENSORRT_MODULES");
  if (!named.empty()) return named;
  return file_that_holds(reinterpret_cast<void*>(&module_folder)).parent_path();
}

fs::path module_file(int32_t family) {
  return module_folder() /
         str("liblissom_tensorrt_{}.so", family == kRtxFamily ? "rtx" : std::to_string(family));
}

bool is_there(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored);
}

[[noreturn]] void lack_module(std::string_view family) {
  fail(
      "{} has no module for {}: build Lissom with TensorRT's headers, whose folder "
      "-DLISSOM_TENSORRT_INCLUDE_DIRS names",
      module_folder().string(), family);
}

struct Candidate {
  std::string wheel;  // Its folder in site-packages.
  std::string file;
};

// Those that can build come first.
std::vector<Candidate> candidates_of(const std::vector<int32_t>& families) {
  std::vector<Candidate> candidates;
  candidates.reserve(2 * families.size());
  for (const int32_t family : families) {
    candidates.push_back(family == kRtxFamily
                             ? Candidate{"tensorrt_rtx_libs", "libtensorrt_rtx.so.1"}
                             : Candidate{"tensorrt_libs", str("libnvinfer.so.{}", family)});
  }
  for (const int32_t family : families) {
    if (family == kRtxFamily) continue;
    candidates.push_back({"tensorrt_lean_libs", str("libnvinfer_lean.so.{}", family)});
  }
  return candidates;
}

// TensorRT's wheels lie beside the folder that NVIDIA's other wheels share. Null if it is absent.
void* open_candidate(const Candidate& candidate) {
  for (const std::string& shared : places_in_wheels("..")) {
    std::error_code ignored;
    const fs::path file = fs::weakly_canonical(shared, ignored) / candidate.wheel / candidate.file;
    if (!ignored && is_there(file)) return open_file(file, "TensorRT's library");
  }
  if (void* library = dlopen(candidate.file.c_str(), kPrivately)) return library;
  // The message starts with the bare name only if no such file was found.
  const std::string cause = dlerror();
  if (!cause.starts_with(candidate.file)) fail("cannot open {}: {}", candidate.file, cause);
  return nullptr;
}

void* open_library(std::optional<int32_t> family) {
  if (const std::string named = environment("LISSOM_TENSORRT"); !named.empty()) {
    return open_file(named, "the library that LISSOM_TENSORRT names");
  }
  std::vector<int32_t> families = {11, 10, kRtxFamily};
  if (family) families = {*family};
  std::erase_if(families, [](int32_t one) { return !is_there(module_file(one)); });
  if (families.empty()) lack_module(family ? name_of_family(*family) : "TensorRT");

  std::vector<std::string> files;
  for (const Candidate& candidate : candidates_of(families)) {
    if (void* library = open_candidate(candidate)) return library;
    files.push_back(candidate.file);
  }
  for (const char* too_old : {"libnvinfer.so.9", "libnvinfer.so.8"}) {  // To be refused by name.
    if (void* library = open_candidate({"tensorrt_libs", too_old})) return library;
  }
  fail(
      "TensorRT's library ({}) is neither in NVIDIA's wheels nor on the system: install {}, or set "
      "LISSOM_TENSORRT to its path",
      join(files), name_of_family(families.front()));
}

}  // namespace

Installation::Installation(void* library) : library_(library) {
  using Number = int32_t (*)();
  void* get_version = find_in(library, "getInferLibVersion", "what was taken for TensorRT");
  path_ = file_that_holds(get_version);
  const int32_t number = reinterpret_cast<Number>(get_version)();
  if (number < 10000) {  // Until then, the minor version had one digit.
    fail("{} is TensorRT {}.{}, and Lissom needs 10 or later", path_, number / 1000,
         number / 100 % 10);
  }
  version_ = {number / 10000, number / 100 % 100, number % 100,
              reinterpret_cast<Number>(in_library("getInferLibBuildVersion"))()};

  const fs::path file = module_file(version_.family);
  if (!is_there(file)) lack_module(name_of_family(version_.family));
  module_ = open_file(file, "Lissom's module for TensorRT");
  if (module().interface != kModuleInterface) {
    fail("{} belongs to another version of Lissom", file.string());
  }
  // A family's classes only grow, from one minor version to the next.
  const Version& headers = module().headers;
  if (headers.family != version_.family || headers.minor > version_.minor) {
    fail("{} is {}, but {} was compiled for {} and later versions of that family", path_, version_,
         file.string(), headers);
  }
}

const Module& Installation::module() const {
  return *static_cast<const Module*>(in_module("lissom_tensorrt_module"));
}

bool Installation::can_build() const {
  return dlsym(library_, "createInferBuilder_INTERNAL") != nullptr;
}

void* Installation::in_library(const char* symbol) const {
  return find_in(library_, symbol, path_);
}

void* Installation::in_parser(const char* symbol) const {
  const std::string file = fs::path(path_).replace_filename(
      version_.family == kRtxFamily ? "libtensorrt_onnxparser_rtx.so.1"
                                    : str("libnvonnxparser.so.{}", version_.family));
  return find_in(open_file(file, "TensorRT's parser of ONNX"), symbol, file);
}

void* Installation::in_module(const char* symbol) const {
  return find_in(module_, symbol, "Lissom's module for TensorRT");
}

const Installation& open_installation(std::optional<int32_t> family) {
  static std::mutex mutex;
  static std::optional<Installation> opened;
  const std::scoped_lock lock(mutex);
  if (!opened) opened.emplace(open_library(family));
  if (family && *family != opened->version().family) {
    fail("this process uses {}, from {}", opened->version(), opened->path());
  }
  return *opened;
}

SharedBytes stamp(const Version& version, std::string_view engine) {
  std::string bytes(reinterpret_cast<const char*>(&version), sizeof version);
  bytes += engine;
  return share(std::move(bytes));
}

}  // namespace lissom::runtime::libraries::tensorrt
