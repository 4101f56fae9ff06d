// TensorRT's calibration table, which docs/quantization.md describes.
#pragma once

#include <map>
#include <string>

namespace lissom::tools::quantize {

// By a tensor's name: what one step of its codes stands for, which is its range over 127.
using Scales = std::map<std::string, float>;

// Errors name the line.
Scales parse_table(std::string_view text);
std::string format_table(const Scales& scales);

}  // namespace lissom::tools::quantize
