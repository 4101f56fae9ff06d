// What our own command line needs from liblissom beyond the C API. It is not installed, and
// promises nothing. Its functions throw.
#pragma once

#include <lissom/lissom.h>

#include <string>
#include <vector>

#include "tools/reports.h"

namespace lissom::capi {

struct OptRequest {
  std::vector<std::string> passes;  // To run in place of the pipeline.
  std::string stop_after = "schedule";
  std::string output;  // A file to write, with its constants.
};

// The module's text, unless it went to a file.
LISSOM_API std::string opt(const std::string& path, const lissom_options* options,
                           const OptRequest& request);
LISSOM_API std::vector<std::string> pass_names();

// One for each program of the model, which needs no device. `shapes` may be empty.
LISSOM_API std::vector<tools::Inspection> inspect(const std::string& path,
                                                  const lissom_options* options,
                                                  const std::string& shapes);

// Adds seeded inputs for those that `given` lacks, at the sizes that `shapes` says.
LISSOM_API tools::NamedTensors complete_inputs(const lissom_model* model, tools::NamedTensors given,
                                               const std::string& shapes);

LISSOM_API tools::Timing bench(const lissom_model* model, const tools::NamedTensors& inputs,
                               const tools::BenchOptions& options);

}  // namespace lissom::capi
