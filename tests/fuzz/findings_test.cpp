// Replays the inputs in found/, each of which once showed a fault.
#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "base/file.h"
#include "fuzz/targets.h"

namespace lissom::fuzz {
namespace {

TEST(Fuzzing, WhatItFoundStaysFixed) {
  const std::map<std::string, void (*)(std::string_view)> targets = {
      {".lir", read_lir}, {".lsm", read_lsm}, {".onnx", read_onnx}};
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(LISSOM_FUZZ_FINDINGS)) {
    const auto read = targets.at(entry.path().extension());
    EXPECT_NO_THROW(read(map_file(entry.path()).text())) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace lissom::fuzz
