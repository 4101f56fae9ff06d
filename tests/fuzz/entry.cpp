#include <cstdint>

#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  lissom::fuzz::LISSOM_FUZZ_TARGET({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
