// NumPy's files.
#pragma once

#include <string>
#include <variant>

#include "tools/reports.h"

namespace lissom::cli {

// The array of an .npy file or the arrays of an .npz file, dense and in native byte order.
std::variant<Tensor, tools::NamedTensors> read_arrays(const std::string& path);

void write_npz(const std::string& path, const tools::NamedTensors& arrays);

}  // namespace lissom::cli
