// What is chosen when a model is loaded, and is no part of its file.
#pragma once

#include <cstdint>
#include <string>

namespace lissom::runtime {

struct LoadOptions {
  int threads = 0;  // On a CPU; 0 for as many as the affinity mask and the CPU quota allow.
  int device_index = 0;
  bool check_weights = true;  // Against the file's checksums.

  // For tests: fills the arena and the outputs with NaN before a run, as LISSOM_POISON does.
  bool poison = false;
  bool serial_launch = false;  // Lets no GPU kernel start before the one before it has ended.

  int64_t memory_limit = 0;  // For a run's intermediate values and outputs; 0 for the device's all.

  // For what an OpenCL driver compiles.
  bool cache = true;
  std::string cache_dir;
};

}  // namespace lissom::runtime
