// Times the templates' candidates on the device.
#pragma once

#include "driver/compile_source.h"
#include "runtime/load_options.h"
#include "tools/tune/report.h"

namespace lissom::tools {

// Shares `options.tune_seconds` among the plans that the user named, or gives them to the guessed
// one. Each runs on made-up inputs of its likely sizes. Adds a report for each to `tunings`.
driver::Tuner make_tuner(const driver::Options& options, const runtime::LoadOptions& load_options,
                         std::vector<Tuning>& tunings);

}  // namespace lissom::tools
