#include <cstdint>

#include "fuzz/targets.h"

// The build names one for each program. Tools that read this file alone see the first.
#ifndef LISSOM_FUZZ_TARGET
#define LISSOM_FUZZ_TARGET read_lir
#endif

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  lissom::fuzz::LISSOM_FUZZ_TARGET({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
