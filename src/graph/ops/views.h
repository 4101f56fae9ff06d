// Operations that see one operand's elements in another arrangement.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Keeps the row-major order.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;
  void fields(Fields& f) { f("shape", shape); }
  Type infer(TypeContext& cx) const;
  Shape source(const Type& in, const Type& out, const Shape& at) const;
};

// Axis i of the result is axis perm[i] of the operand.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  std::vector<int64_t> perm;
  void fields(Fields& f) { f("perm", perm); }
  Type infer(TypeContext& cx) const;
  Shape source(const Type& in, const Type& out, const Shape& at) const;
};

// Repeats the axes of size 1, which may be known only at run time. The rank stays.
struct Broadcast {
  static constexpr std::string_view name = "broadcast";
  Shape shape;
  void fields(Fields& f) { f("shape", shape); }
  Type infer(TypeContext& cx) const;
  Shape source(const Type& in, const Type& out, const Shape& at) const;
};

// The elements start, start + step, ... along one axis; all `count` of them lie inside it.
struct Slice {
  static constexpr std::string_view name = "slice";
  int64_t axis = 0;
  Dim start;
  Dim count;
  int64_t step = 1;
  void fields(Fields& f) { f("axis", axis), f("start", start), f("count", count), f("step", step); }
  Type infer(TypeContext& cx) const;
  Shape source(const Type& in, const Type& out, const Shape& at) const;
};

// Gives the same sizes other names, and checks that they are the same.
struct MatchCast {
  static constexpr std::string_view name = "match_cast";
  Shape shape;
  void fields(Fields& f) { f("shape", shape); }
  Type infer(TypeContext& cx) const;
  Shape source(const Type& in, const Type& out, const Shape& at) const;
};

}  // namespace lissom::graph
