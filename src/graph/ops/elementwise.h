// Operations on the elements at one index. Operands have the same shape: broadcasts are explicit.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

struct Map {
  static constexpr std::string_view name = "map";
  kernel::Function function = kernel::Function::Add;
  void fields(Fields& f) { f("function", function); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// Always rounds, also to a half type whose arithmetic is then done in f32.
struct Cast {
  static constexpr std::string_view name = "cast";
  DType to = DType::F32;
  void fields(Fields& f) { f("to", to); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// The same bits as another type of the same size. This is the way into and out of a coded type.
struct Bitcast {
  static constexpr std::string_view name = "bitcast";
  DType to = DType::U8;
  void fields(Fields& f) { f("to", to); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
