// Names for entries of the cache.
#pragma once

#include <optional>
#include <string>

#include "driver/compile.h"
#include "schedule/scheduler.h"

namespace lissom::driver {

// Stands for all that a compile depends on: the bytes of the model and of its external data, the
// options, their one target, this build of the compiler, and NVRTC. There is none for a compile
// that takes .lir text, or a model that cannot be read.
std::optional<std::string> cache_key(const Source& source, const Options& options);

// For the program that such a compile makes with these candidates.
std::string cache_key(const std::string& compile, const schedule::Choices& choices);

}  // namespace lissom::driver
