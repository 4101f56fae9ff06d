// Opens ONNX Runtime by its path, so that one program can be tried with several versions.
#pragma once

#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <stdexcept>
#include <string_view>

inline const OrtApiBase& open_host(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const OrtApiBase& base =
      *reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
  Ort::InitApi(base.GetApi(ORT_API_VERSION));
  return base;
}

// `name` is "cpu" or "cuda:N".
inline Ort::ConstEpDevice lissom_device(const Ort::Env& env, std::string_view name) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    const bool is_ours = device.EpName() == std::string_view("LissomExecutionProvider");
    if (is_ours && device.EpMetadata().GetValue("device") == name) return device;
  }
  throw std::runtime_error("Lissom offers no such device");
}
