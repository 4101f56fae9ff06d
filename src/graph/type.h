// The types of graph values.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/device_kind.h"
#include "base/dtype.h"
#include "base/form.h"
#include "base/memory_scope.h"
#include "dim/dim.h"

namespace lissom::graph {

// Where a value lies and what follows from it is computed; nothing for the model's own device.
using Placement = std::optional<DeviceKind>;

struct Type {
  DType dtype = DType::F32;
  Shape shape;
  // The elements of a small integer or bool tensor, in row-major order, when they follow from
  // sizes alone. This is why there is no separate type for shapes.
  std::optional<std::vector<Dim>> elements;
  Form form;
  Placement device;
  MemoryScope scope = MemoryScope::Buffer;  // Only calls take a texture.

  // A tensor each of whose sizes is a Dim. Only the host's operations take any other value.
  bool is_plain() const {
    return form == Form{} && std::find(shape.begin(), shape.end(), kUnknownSize) == shape.end();
  }
  int rank() const { return static_cast<int>(shape.size()); }
  Dim count() const { return product(shape); }
  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);  // "f32[n, 3]", "sequence f32[?, 3] on cpu"
// The same, given the sizes with commas between them.
std::string spell_type(const Type& type, std::string_view sizes);

// The narrowest type that covers the values of both. Throws an Error if only `any` does, and
// neither is that.
Type common_type(const Type& a, const Type& b);
// Whether each value of the second type is one of the first, wherever it lies.
bool covers(const Type& wide, const Type& narrow);

Type sequence_of(const Type& item);
Type item_of(const Type& sequence);

}  // namespace lissom::graph
