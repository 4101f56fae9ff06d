// What libFuzzer runs. Each returns for any bytes, and throws only if Lissom is at fault.
#pragma once

#include <string_view>

namespace lissom::fuzz {

// A text gets an error that names its place, or is a module that prints and parses back.
void read_lir(std::string_view text);
// A compiled model is refused, or can be saved again, sized and loaded. Its code is not run.
void read_lsm(std::string_view file);
// An ONNX model is refused, or is imported as a module that verifies.
void read_onnx(std::string_view file);

}  // namespace lissom::fuzz
