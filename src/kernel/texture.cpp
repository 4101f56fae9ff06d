#include "kernel/texture.h"

#include "base/error.h"
#include "dim/analysis.h"
#include "kernel/place.h"

namespace lissom::kernel {

bool is_texel(DType dtype, int64_t lanes) {
  return (lanes == 4 || lanes == 8 || lanes == 16) && lanes * size_of(dtype) <= 16;
}

int texel_lanes(const BufferNode& texture) { return static_cast<int>(texture.shape[3].value()); }

void check_texture_shape(DType dtype, const Shape& shape) {
  if (shape.size() != 4)
    fail("a texture has the axes layer, row, column and lane, not the shape {}", shape);
  if (!is_texel(dtype, shape[3].constant().value_or(0))) {
    fail("a texel has 4, 8 or 16 lanes and at most 16 bytes, not {} lanes of {}", shape[3], dtype);
  }
}

void check_texture_parameter(const BufferNode& texture) {
  if (!texture.is_parameter() || texture.is_inout) {
    fail("the texture {} must be an input, a constant or an output", texture.name);
  }
  check_texture_shape(texture.dtype, texture.shape);
  if (texture.strides != row_major_strides(texture.shape))
    fail("the texture {} cannot have strides", texture.name);
}

void check_texel_load(const BufferNode& texture, const Shape& indices, int lanes) {
  if (texture.scope == Scope::Output)
    fail("a kernel cannot read the texture {}, which it writes", texture.name);
  const Dim& first = indices.back();
  if (texel_lanes(texture) % lanes != 0 || !is_multiple(first, lanes) || prove_less(first, 0) ||
      prove_less(texel_lanes(texture) - 1, first)) {
    fail("a load from the texture {} must be an aligned part of one texel", texture.name);
  }
}

void check_texel_store(const BufferNode& texture, const Shape& indices, int lanes) {
  if (lanes == texel_lanes(texture) && indices.back() == 0) return;
  fail("a store to the texture {} must fill one texel of {} lanes", texture.name,
       texel_lanes(texture));
}

void admit_textures(const Kernel& kernel, const Target& target) {
  for (const Buffer& parameter : kernel.parameters) {
    if (!parameter->is_texture() || target.has_textures()) continue;
    fail("{}: {} is a texture, which the target {} does not have; adreno does", place_of(kernel),
         parameter->name, target.name);
  }
}

}  // namespace lissom::kernel
