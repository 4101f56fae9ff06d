// Arrays that a device holds as images, and what it asks of them.
#pragma once

#include <array>
#include <cstdint>

#include "dim/dim.h"

namespace lissom::runtime {

// In texels: the width, the height and the number of layers.
using ImageSize = std::array<int64_t, 3>;

// In a buffer, and in a file, its texels lie row after row with no gaps.
struct Texture {
  int texel_bytes = 16;  // 4, 8 or 16.
  Shape size;            // As an ImageSize.
};

struct SizedTexture {
  int texel_bytes = 0;  // 0 for what is no texture.
  ImageSize size{};
  bool is_image = false;  // Or else it is past the device's limits, and lies in a buffer.
};

struct ImageRules {
  ImageSize largest{};
  // Whether an image can be a view of a buffer. Its rows and its start must then be aligned.
  bool shares_memory = false;
  int row_texels = 1;
  int start_bytes = 1;

  bool admits(const ImageSize& size) const {
    return size[0] <= largest[0] && size[1] <= largest[1] && size[2] <= largest[2];
  }
  int64_t row_bytes(const SizedTexture& image) const {
    return (image.size[0] + row_texels - 1) / row_texels * row_texels * image.texel_bytes;
  }
  // What an image takes of the arena, with room to align its start.
  int64_t arena_bytes(const SizedTexture& image) const {
    return shares_memory ? row_bytes(image) * image.size[1] * image.size[2] + start_bytes : 0;
  }
};

}  // namespace lissom::runtime
