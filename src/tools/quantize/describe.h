// The quantiser's progress and report as text, for the command line and Python alike.
#pragma once

#include "tools/quantize/report.h"

namespace lissom::tools::quantize {

// What to write to a terminal: it overwrites the line, and ends that with the stage.
std::string progress_bar(std::string_view stage, int64_t done, int64_t total);

std::string describe(const QuantizeReport& report);

}  // namespace lissom::tools::quantize
