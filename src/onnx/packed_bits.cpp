#include "onnx/packed_bits.h"

namespace lissom::onnx {

int bit_width(DType dtype) {
  switch (dtype) {
    case DType::I2:
    case DType::U2: return 2;
    case DType::I4:
    case DType::U4:
    case DType::F4E2M1: return 4;
    case DType::F6E2M3:
    case DType::F6E3M2: return 6;
    default: return 8 * size_of(dtype);
  }
}

int64_t bytes_in_file(DType dtype, int64_t count) {
  return bit_width(dtype) < 8 ? (count * bit_width(dtype) + 7) / 8 : count * size_of(dtype);
}

void unpack_bits(const std::byte* packed, int bits, std::span<std::byte> codes) {
  unsigned window = 0;
  int held = 0;
  for (std::byte& code : codes) {
    if (held < bits) {
      window |= std::to_integer<unsigned>(*packed++) << held;
      held += 8;
    }
    code = static_cast<std::byte>(window & ((1U << bits) - 1));
    window >>= bits;
    held -= bits;
  }
}

void pack_bits(std::span<const std::byte> codes, int bits, std::byte* packed) {
  unsigned window = 0;
  int held = 0;
  for (const std::byte code : codes) {
    window |= std::to_integer<unsigned>(code) << held;
    held += bits;
    if (held < 8) continue;
    *packed++ = static_cast<std::byte>(window);
    window >>= 8;
    held -= 8;
  }
  if (held > 0) *packed = static_cast<std::byte>(window);
}

}  // namespace lissom::onnx
