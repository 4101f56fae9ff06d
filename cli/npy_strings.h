// NumPy keeps strings as rows of characters, padded with zeros.
#pragma once

#include "tools/reports.h"

namespace lissom::cli {

// The last axis holds bytes (u8) or code points (u32).
runtime::Object from_characters(const Tensor& characters);

// One row for each text. As in Python, a byte that is not UTF-8 becomes a lone surrogate.
Tensor to_code_points(const std::vector<std::string>& texts);

}  // namespace lissom::cli
