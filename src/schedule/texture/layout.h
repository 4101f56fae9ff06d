// How a row-major array lies in a texture, and how a kernel's parameter sees it there.
#pragma once

#include "kernel/kernel.h"

namespace lissom::schedule::texture {

// The array's last axis, its channels, is cut into texels. An image of pixels [n, h, w, channels]
// has a layer for each n and a row for each h; a matrix has a row for each row. So the elements
// keep their order, and a buffer can stand in for the texture.
Shape texture_shape(const Shape& array, int lanes);

// The widths that a texel of the array's channels can have, the widest first.
std::vector<int> possible_lanes(DType dtype, const Shape& array);

// A parameter that is an array with its axes in any order, or some of the array's channels.
class Mapping {
 public:
  // For the parameter whose argument has this shape, strides and offset within the array. Nothing
  // if it is no such part.
  static std::optional<Mapping> find(const Shape& array, const Shape& shape, const Shape& strides,
                                     const Dim& offset);
  // For an array that has the parameter's axes in this order.
  static Mapping in_order(const std::vector<int>& axes, int64_t channels) {
    return {axes, channels, 0};
  }

  // The array's shape, from the parameter's.
  Shape array_shape(const Shape& parameter) const;
  kernel::Buffer as_texture(const kernel::BufferNode& parameter, int lanes) const;
  Shape texture_indices(const kernel::BufferNode& parameter, const Shape& indices, int lanes) const;

 private:
  static constexpr int kNone = -1;

  Mapping(std::vector<int> axes, int64_t channels, int64_t first_channel)
      : axes_(std::move(axes)), channels_(channels), first_channel_(first_channel) {}

  std::vector<int> axes_;  // The parameter's axis for each of the array's, if it has one.
  int64_t channels_;
  int64_t first_channel_;
};

// Makes the parameter at that position a texture, throughout the kernel's block.
void make_texture(kernel::Kernel& kernel, size_t position, const Mapping& mapping, int lanes);

}  // namespace lissom::schedule::texture
