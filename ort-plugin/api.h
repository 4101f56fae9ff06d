// ONNX Runtime's API, as the process that loaded the plugin has it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <string>
#include <vector>

namespace lissom::ort {

inline constexpr const char* kProviderName = "LissomExecutionProvider";
inline constexpr uint32_t kNvidia = 0x10DE;  // Its PCI vendor id.

// Comes before any other use of the API, so it cannot throw. Gives a status if the host is too old.
OrtStatus* connect(const OrtApiBase& base, const OrtLogger* default_logger) noexcept;

// The host's minor version, which may be above that of our headers.
int host_version();

// That of an operand which is left out is empty.
std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values);

void log(const OrtLogger* logger, OrtLoggingLevel level, const char* message) noexcept;
// To the log that belongs to no session.
void log(OrtLoggingLevel level, const char* message) noexcept;

}  // namespace lissom::ort
