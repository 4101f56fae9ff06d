// NumPy's files.
#pragma once

#include <string>
#include <variant>

#include "tools/reports.h"

namespace lissom::cli {

// The array of an .npy file or the arrays of an .npz file, dense and in native byte order.
std::variant<runtime::Object, tools::NamedValues> read_arrays(const std::string& path);

void write_npz(const std::string& path, const tools::NamedValues& arrays);

}  // namespace lissom::cli
