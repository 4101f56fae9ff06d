// Kernel values as a GPU holds them: a vector is just its lanes, each in a register, and elements
// of less than 32 bits share registers. Shuffling lanes therefore writes no code.
#pragma once

#include "emit/source/text.h"
#include "kernel/expr.h"

namespace lissom::emit::source {

struct Lane {
  std::string name;  // An identifier or a literal.
  // If not negative, `name` is a u32 of packed elements, and this is the lane's position in it.
  // Halves are always held so.
  int part = -1;
  bool operator==(const Lane&) const = default;
};

struct Value {
  DType dtype = DType::F32;
  std::vector<Lane> lanes;
};

// Types are spelled as in the IR ("f32", "u8", "bool"); the language's prelude defines them.
//
// The type of a register that holds elements of `dtype`: u32 for those that are packed.
DType register_type(DType dtype);
int register_count(kernel::Type type);

// A lane that is not a half, as an expression of its own type.
std::string scalar(Text& text, DType dtype, const Lane& lane);

// The lanes as they lie in memory. The bits after the last lane are unspecified.
std::vector<std::string> to_registers(Text& text, const Value& value);
Value from_registers(kernel::Type type, const std::vector<std::string>& registers);

Value constant(const kernel::ExprNode& node);
Value cast(Text& text, const Value& value, DType dtype);
Value bitcast(Text& text, const Value& value, kernel::Type type);

}  // namespace lissom::emit::source
