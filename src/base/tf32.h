// The 19 bits of an f32 that tensor cores multiply.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace lissom {

inline float truncate_to_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU);
}

// Ties go away from zero.
inline float round_to_tf32(float value) {
  if (std::isnan(value)) return value;
  return truncate_to_tf32(std::bit_cast<float>(std::bit_cast<uint32_t>(value) + 0x1000U));
}

}  // namespace lissom
