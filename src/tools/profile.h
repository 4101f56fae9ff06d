// Where the time of a run goes, as plain data for the command line to show.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/peaks.h"

namespace lissom::tools {

struct Profile {
  // Sums over calls. Each call's least time, at the device's peaks, is added to what limits it.
  struct Cost {
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
    double compute_seconds = 0;
    double memory_seconds = 0;

    Cost& operator+=(const Cost& more) {
      calls += more.calls;
      seconds += more.seconds;
      flops += more.flops;
      bytes += more.bytes;
      compute_seconds += more.compute_seconds;
      memory_seconds += more.memory_seconds;
      return *this;
    }
  };
  // A step of the program, which a loop may call many times.
  struct Launch {
    std::string kernel;
    std::string origin;
    std::vector<std::string> nodes;
    Cost cost;
  };
  struct Call {
    size_t launch;
    double seconds;
  };

  std::string device;
  double run_seconds = 0;  // With the host's work, when runs are queued back to back.
  runtime::Peaks peaks;
  std::vector<Launch> launches;
  std::vector<Call> calls;  // In the order of the run.
  Cost total;
};

}  // namespace lissom::tools
