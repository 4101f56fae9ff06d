// Measures what the CPU can do.
#pragma once

#include <cstdint>

#include "runtime/peaks.h"

namespace lissom::runtime::cpu {

// Of that many threads, reading that many bytes over and over. It takes about a third of a second.
Peaks measure_peaks(int threads, int64_t working_bytes);

}  // namespace lissom::runtime::cpu
