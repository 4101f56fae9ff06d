// Operations that pick each element from one of several places.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// The operands' other sizes are the same.
struct Concat {
  static constexpr std::string_view name = "concat";
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// pad(x, fill): surrounds x with the scalar `fill`. The amounts are not negative.
struct Pad {
  static constexpr std::string_view name = "pad";
  Shape before;
  Shape after;
  void fields(Fields& f) { f("before", before), f("after", after); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// gather(x, i0, ..., ik): the index tensors have one shape, which takes the place of axes `axis`
// to `axis` + k of x. Negative indices count from the end; one out of range fails the run.
struct Gather {
  static constexpr std::string_view name = "gather";
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
