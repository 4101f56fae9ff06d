// The rules of textures. Each function that checks one throws an Error that says what is wrong.
#pragma once

#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::kernel {

// A texel has at least 4 lanes, and 4, 8 or 16 bytes.
bool is_texel(DType dtype, int64_t lanes);
int texel_lanes(const BufferNode& texture);

void check_texture_shape(DType dtype, const Shape& shape);
void check_texture_parameter(const BufferNode& texture);
// In loops, a load stays within one texel and a store fills one.
void check_texel_load(const BufferNode& texture, const Shape& indices, int lanes);
void check_texel_store(const BufferNode& texture, const Shape& indices, int lanes);

void admit_textures(const Kernel& kernel, const Target& target);

}  // namespace lissom::kernel
