// What the commands print, as text or as JSON.
#pragma once

#include <lissom/lissom.h>

#include <string>
#include <vector>

#include "tools/reports.h"
#include "tools/tune/report.h"

namespace lissom::cli {

struct Compiled {
  std::string path;
  std::string target;
  double seconds;
  std::vector<tools::Tuning> tunings;
};

// Throws an Error if standard output does not take it.
void print(std::string_view text);

template <class... Args>
void line(std::string_view pattern, const Args&... args) {
  print(str(pattern, args...) + "\n");
}

std::string spell_bytes(int64_t bytes);

void show(const Compiled& compiled, bool json);
void show(const tools::Outputs& outputs, bool json);
// `pinned` is the option keep_fp32, which the advice adds to.
void show(const tools::CheckReport& report, const std::string& pinned, bool json);
void show(const tools::Timing& timing, bool json);
void show(const std::vector<lissom_device_info>& devices, bool json);

}  // namespace lissom::cli
