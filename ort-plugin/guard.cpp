#include "guard.h"

#include <cstdio>
#include <new>

namespace lissom::ort {
namespace {

// It lives as long as the exception. Nothing here needs memory, which may be what is lacking.
const char* current_message() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "internal error: an unknown exception";
  }
}

}  // namespace

void (*on_callback)(const char* name) = nullptr;

// Not ORT_EP_FAIL, which ONNX Runtime's Python package answers by quietly running on its own CPU
// provider.
OrtStatus* current_status() noexcept {
  return Ort::GetApi().CreateStatus(ORT_FAIL, current_message());
}

void log_current_exception(const char* callback) noexcept {
  std::array<char, 1024> line{};
  std::snprintf(line.data(), line.size(), "%s failed: %s", callback, current_message());
  log(ORT_LOGGING_LEVEL_ERROR, line.data());
}

}  // namespace lissom::ort
