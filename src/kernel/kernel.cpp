#include "kernel/kernel.h"

#include "kernel/walk.h"

namespace lissom::kernel {

Bindings bind_sizes(const Kernel& kernel, const Shape& values) {
  Bindings sizes;
  for (size_t i = 0; i < values.size(); ++i) sizes[kernel.sizes[i]] = values[i];
  return sizes;
}

SharedLayout shared_layout(const Kernel& kernel) {
  SharedLayout layout;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto* allocation = statement.as<Allocate>();
    if (allocation == nullptr || allocation->buffer->scope != Scope::Shared) return;
    const BufferNode& buffer = *allocation->buffer;
    const Dim start = ceil_div(layout.bytes, buffer.alignment) * buffer.alignment;
    layout.offsets.emplace_back(allocation->buffer, start);
    layout.bytes = start + product(buffer.shape) * size_of(buffer.dtype);
  });
  layout.bytes = max(layout.bytes, kernel.reserved_shared);
  return layout;
}

}  // namespace lissom::kernel
