// The arrays that --inputs and --outputs name.
#pragma once

#include "tools/reports.h"

namespace lissom::cli {

// An .npz, .npy or .pb file. An array that has no name has the name "".
tools::NamedValues read_named_arrays(const std::string& path);

// Each argument is FILE, NAME=FILE, or a folder of ONNX's test data. `role` is "input" or "output".
tools::NamedValues read_all(const std::vector<std::string>& arguments, std::string_view role);

}  // namespace lissom::cli
