// What is chosen when a model is loaded, and is no part of its file.
#pragma once

namespace lissom::runtime {

struct LoadOptions {
  int threads = 0;  // On a CPU; 0 for as many as the affinity mask allows.
  int device_index = 0;
  bool check_weights = true;  // Against the file's checksums.

  // For tests. Setting LISSOM_POISON or LISSOM_SERIAL_LAUNCH in the environment does the same.
  bool poison = false;         // Fills the arena and the outputs with NaN before each run.
  bool serial_launch = false;  // Lets no GPU kernel start before the one before it has ended.
};

}  // namespace lissom::runtime
