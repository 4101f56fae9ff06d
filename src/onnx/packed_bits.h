// Numbers that take fewer than 8 bits, as files hold them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/dtype.h"

namespace lissom::onnx {

// The bits that an element takes in an ONNX file.
int bit_width(DType dtype);
int64_t bytes_in_file(DType dtype, int64_t count);

// Gives a byte to each of the codes that lie end to end in `packed`, with their low bits first.
void unpack_bits(const std::byte* packed, int bits, std::span<std::byte> codes);
// The way back. The bits that fill the last byte are zero.
void pack_bits(std::span<const std::byte> codes, int bits, std::byte* packed);

}  // namespace lissom::onnx
