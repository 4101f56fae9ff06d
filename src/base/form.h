// What a value is, if it is not simply a tensor of known sizes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/dtype.h"

namespace lissom {

// In the shape of a type: any size. Each item of a sequence may have another.
inline constexpr int64_t kUnknownSize = -1;

// The element type and the shape beside a form are those of the tensors that the value holds.
struct Form {
  bool is_optional = false;  // It may be absent.
  bool is_sequence = false;
  bool is_empty = false;  // A sequence that is known to have no items, and so suits any shape.
  bool has_rank = true;   // If not, the shape is empty.

  bool is_any = false;  // It may be any value at all, and the element type means nothing.

  bool is_tensor() const { return !is_optional && !is_sequence && !is_any; }
  bool operator==(const Form&) const = default;
};

inline constexpr Form kAnyForm = {.has_rank = false, .is_any = true};

// "optional sequence f32[?, 3]" or "f32[...]", given the sizes with commas between them.
std::string spell_type(Form form, DType dtype, std::string_view sizes);

}  // namespace lissom
