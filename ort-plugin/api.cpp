#include "api.h"

#include <array>
#include <charconv>
#include <cstdio>
#include <string_view>

namespace lissom::ort {
namespace {

constexpr int kOldestHost = 24;
static_assert(ORT_API_VERSION >= kOldestHost, "the headers must be of ONNX Runtime 1.24 or newer");

int connected_version = 0;
const OrtLogger* connected_logger = nullptr;

// Of "1.24.2". Any later major version is taken to have all that we know of.
int minor_version(std::string_view text) {
  int minor = ORT_API_VERSION + 1000;
  if (text.starts_with("1.")) std::from_chars(text.begin() + 2, text.end(), minor);
  return minor;
}

}  // namespace

OrtStatus* connect(const OrtApiBase& base, const OrtLogger* default_logger) noexcept {
  const int version = minor_version(base.GetVersionString());
  if (version < kOldestHost) {
    std::array<char, 128> message{};
    std::snprintf(message.data(), message.size(),
                  "Lissom needs ONNX Runtime 1.%d or newer, and this is %s", kOldestHost,
                  base.GetVersionString());
    return base.GetApi(1)->CreateStatus(ORT_NOT_IMPLEMENTED, message.data());
  }
  Ort::InitApi(base.GetApi(kOldestHost));
  connected_version = version;
  connected_logger = default_logger;
  return nullptr;
}

int host_version() { return connected_version; }

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const auto& value : values) names.push_back(value != nullptr ? value.GetName() : "");
  return names;
}

void log(const OrtLogger* logger, OrtLoggingLevel level, const char* message) noexcept {
  if (logger == nullptr) return;
  const Ort::Status unheard(
      Ort::GetApi().Logger_LogMessage(logger, level, message, "lissom", 0, kProviderName));
}

void log(OrtLoggingLevel level, const char* message) noexcept {
  log(connected_logger, level, message);
}

}  // namespace lissom::ort
