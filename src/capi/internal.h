// What our own command line needs from liblissom beyond the C API. It is not installed, and
// promises nothing. Its functions throw.
#pragma once

#include <lissom/lissom.h>

#include <string>
#include <vector>

#include "tools/picture.h"
#include "tools/profile.h"
#include "tools/reports.h"
#include "tools/tune/report.h"

namespace lissom::capi {

struct Compiled {
  std::vector<std::string> targets;
  std::vector<tools::Tuning> tunings;
};

// Compiles the model and saves it, which needs no device unless it is tuned.
LISSOM_API Compiled compile_to_file(const std::string& path, const lissom_options* options,
                                    const std::string& output);

// Of an ONNX file; nothing for the other kinds.
LISSOM_API std::optional<tools::Outline> outline(const std::string& path,
                                                 const lissom_options* options);

// One for each program of the model, which needs no device. `shapes` may be empty.
LISSOM_API std::vector<tools::Inspection> inspect(const std::string& path,
                                                  const lissom_options* options,
                                                  const std::string& shapes);

// The regions that the option offload would hand over, which needs none of its libraries.
LISSOM_API tools::Partition partition(const std::string& path, const lissom_options* options);

// The fused graph with those regions, which needs no library and no device either.
LISSOM_API tools::Picture picture(const std::string& path, const lissom_options* options);

// A file that holds an ONNX TensorProto: its name, which may be empty, and its value.
LISSOM_API std::pair<std::string, runtime::Object> read_tensor_proto(const std::string& path);

// These take the arrays of files, and make up the other inputs at the sizes that `shapes` says. For
// a run that must be asked for: an input that was merely forgotten is an error.
LISSOM_API tools::Outputs run(const lissom_model* model, const tools::NamedValues& arrays,
                              const std::string& shapes);
LISSOM_API tools::Timing bench(const lissom_model* model, const tools::NamedValues& arrays,
                               const std::vector<std::string>& shapes, int callers, double seconds);
LISSOM_API tools::Profile profile(const lissom_model* model, const tools::NamedValues& arrays,
                                  const std::string& shapes, int repeats);

// For models whose inputs and outputs are all tensors of numbers, and which are not scheduled yet.
LISSOM_API tools::Outputs interpret_model(const std::string& path, const lissom_options* options,
                                          const tools::NamedValues& arrays);

LISSOM_API tools::CheckReport check_model(const std::string& path, const lissom_options* options,
                                          const tools::CheckRequest& request);

}  // namespace lissom::capi
