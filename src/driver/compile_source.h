// Compiles a user's model: for each target, through the cache, and tuned if that is asked for.
#pragma once

#include <functional>

#include "driver/backend.h"
#include "driver/compile.h"

namespace lissom::driver {

// Gives choices that are no slower than none, starting from those of an earlier tuning.
using Tuner = std::function<schedule::Choices(Backend& backend, std::span<const Plan> plans,
                                              const schedule::Choices& earlier)>;

// A program for each target. With `tune_seconds`, the `tuner` gets the one that this machine runs.
std::vector<runtime::Program> compile_source(const Source& source, const Options& options,
                                             const Tuner& tuner = {});

}  // namespace lissom::driver
