// Numbers that take fewer than 8 bits, as files hold them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/dtype.h"

namespace lissom::onnx {

// The bits that an element takes in an ONNX file.
int bit_width(DType dtype);

// Gives a byte to each of the codes that lie end to end in `packed`, with their low bits first.
void unpack_bits(const std::byte* packed, int bits, std::span<std::byte> codes);

}  // namespace lissom::onnx
