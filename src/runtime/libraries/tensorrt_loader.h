// Finds TensorRT's library, and the module that was compiled for its family.
#pragma once

#include <optional>
#include <string>

#include "runtime/libraries/tensorrt_module.h"

namespace lissom::runtime::libraries::tensorrt {

// Neither library is ever closed.
class Installation {
 public:
  // Throws an Error if the library is too old, or has no module.
  explicit Installation(void* library);

  const Version& version() const { return version_; }
  const std::string& path() const { return path_; }
  const Module& module() const;
  bool can_build() const;  // The lean runtimes cannot.

  // Each throws an Error if the symbol is missing.
  void* in_library(const char* symbol) const;
  void* in_parser(const char* symbol) const;
  void* in_module(const char* symbol) const;

 private:
  void* library_;
  std::string path_;
  Version version_;
  void* module_ = nullptr;
};

// The families export the same names, so a process keeps to the one that it opens first. Throws an
// Error that says what is missing.
const Installation& open_installation(std::optional<int32_t> family = std::nullopt);

// What a program stores: the version that built the engine, and then the engine.
SharedBytes stamp(const Version& version, std::string_view engine);

}  // namespace lissom::runtime::libraries::tensorrt
