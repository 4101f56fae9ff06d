#pragma once

#include <cstdint>
#include <string_view>

namespace lissom {

// How a GPU holds an array. A texture is an array of images, with the four axes layer, row, column
// and lane. The lanes of one texel are written together.
enum class MemoryScope : uint8_t { Buffer, Texture };

inline std::string_view to_string(MemoryScope scope) {
  return scope == MemoryScope::Buffer ? "buffer" : "texture";
}

}  // namespace lissom
