#include "schedule/texture/layout.h"

#include "kernel/texture.h"
#include "kernel/walk.h"

namespace lissom::schedule::texture {
namespace {

// Where the array's axes for the rows, and those for the columns, start.
std::pair<size_t, size_t> cuts(size_t rank) {
  const size_t columns = rank >= 4 ? rank - 2 : rank - 1;
  return {columns > 0 ? columns - 1 : 0, columns};
}

std::span<const Dim> part(const Shape& shape, size_t first, size_t end) {
  return std::span(shape).first(end).subspan(first);
}

}  // namespace

Shape texture_shape(const Shape& array, int lanes) {
  const auto [rows, columns] = cuts(array.size());
  return {product(part(array, 0, rows)), product(part(array, rows, columns)),
          product(part(array, columns, array.size())) / lanes, lanes};
}

std::vector<int> possible_lanes(DType dtype, const Shape& array) {
  if (array.empty() || !array.back().is_constant() || product(array) == 0 || is_coded(dtype))
    return {};
  std::vector<int> widths = {16, 8, 4};
  std::erase_if(widths, [&](int lanes) {
    return !kernel::is_texel(dtype, lanes) || !is_multiple(array.back(), lanes);
  });
  return widths;
}

std::optional<Mapping> Mapping::find(const Shape& array, const Shape& shape, const Shape& strides,
                                     const Dim& offset) {
  if (!offset.is_constant() || offset.value() < 0) return std::nullopt;
  const Shape own = row_major_strides(array);
  const size_t last = array.size() - 1;
  std::vector<int> axes(array.size(), kNone);
  Dim channels = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    size_t found = 0;
    while (found <= last && (array[found] == 1 || own[found] != strides[axis])) ++found;
    if (found > last || axes[found] != kNone) return std::nullopt;
    if (found < last && shape[axis] != array[found]) return std::nullopt;
    if (found == last) channels = shape[axis];
    axes[found] = axis;
  }
  for (size_t i = 0; i < last; ++i) {
    if (axes[i] == kNone && array[i] != 1) return std::nullopt;
  }
  if (less_equal(offset + channels, array[last]) != 1) return std::nullopt;
  return Mapping(std::move(axes), array[last].value(), offset.value());
}

Shape Mapping::array_shape(const Shape& parameter) const {
  Shape array;
  for (const int axis : axes_) array.push_back(axis == kNone ? 1 : parameter[axis]);
  array.back() = channels_;
  return array;
}

kernel::Buffer Mapping::as_texture(const kernel::BufferNode& parameter, int lanes) const {
  kernel::BufferNode texture = parameter;
  texture.shape = texture_shape(array_shape(parameter.shape), lanes);
  texture.strides = row_major_strides(texture.shape);
  texture.alignment = lanes * size_of(texture.dtype);
  texture.memory = MemoryScope::Texture;
  return std::make_shared<const kernel::BufferNode>(std::move(texture));
}

Shape Mapping::texture_indices(const kernel::BufferNode& parameter, const Shape& indices,
                               int lanes) const {
  Shape at;
  for (const int axis : axes_) at.push_back(axis == kNone ? 0 : indices[axis]);
  const Dim channel = at.back() + first_channel_;
  Shape texels = array_shape(parameter.shape);
  texels.back() = channels_ / lanes;
  at.back() = channel / lanes;
  const auto position = [&](size_t first, size_t end) {
    return linearize(part(at, first, end), part(texels, first, end));
  };
  const auto [rows, columns] = cuts(at.size());
  return {position(0, rows), position(rows, columns), position(columns, at.size()),
          channel % lanes};
}

void make_texture(kernel::Kernel& kernel, size_t position, const Mapping& mapping, int lanes) {
  const kernel::Buffer old = kernel.parameters[position];
  const kernel::Buffer texture = kernel.parameters[position] = mapping.as_texture(*old, lanes);
  const auto redirect = [&](const kernel::Expr& node) {
    if (node->buffer != old) return node;
    return kernel::load(texture, mapping.texture_indices(*old, node->dims, lanes), 1, node->guard);
  };
  kernel.body = kernel::rewrite(kernel.body, {.expr = redirect});
  for (kernel::Store& store : std::get<kernel::Block>(kernel.body[0]).stores) {
    if (store.buffer != old) continue;
    store.indices = mapping.texture_indices(*old, store.indices, lanes);
    store.buffer = texture;
  }
}

}  // namespace lissom::schedule::texture
