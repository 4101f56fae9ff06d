#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size);

namespace lissom::text {
namespace {

TEST(Fuzzing, WhatItFoundStaysFixed) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(LISSOM_FUZZ_FINDINGS)) {
    const SharedBytes input = map_file(entry.path());
    const auto* bytes = reinterpret_cast<const uint8_t*>(input.data.get());
    EXPECT_NO_THROW(LLVMFuzzerTestOneInput(bytes, input.size)) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace lissom::text
