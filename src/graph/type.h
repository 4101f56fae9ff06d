// The types of graph values.
#pragma once

#include <optional>
#include <string>

#include "base/dtype.h"
#include "dim/dim.h"

namespace lissom::graph {

struct Type {
  DType dtype = DType::F32;
  Shape shape;
  // The elements of a small integer or bool tensor, in row-major order, when they follow from
  // sizes alone. This is why there is no separate type for shapes.
  std::optional<std::vector<Dim>> elements;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim count() const { return product(shape); }
  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);  // "f32[n, 3]"

}  // namespace lissom::graph
