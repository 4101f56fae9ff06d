// Sums of products. They stay whole so that scheduling can give them its best templates.
//
// Factors of 8 bits may differ in sign, and give exact sums in i32, which wrap around.
#pragma once

#include "graph/op.h"
#include "graph/ops/reductions.h"

namespace lissom::graph {

// [batch..., m, k] x [batch..., k, n] -> [batch..., m, n]. The second may also be plain [k, n].
struct MatMul {
  static constexpr std::string_view name = "matmul";
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// conv(x[batch, channels, ...], w[filters, channels / groups, ...], fill), padded with the scalar
// `fill`, or with zeros if that is left out. Its Dot runs over the window's axes and then the
// channel.
struct Conv {
  static constexpr std::string_view name = "conv";
  int64_t groups = 1;
  Window window;
  void fields(Fields& f) { f("groups", groups), window.fields(f); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// attention(q[batch..., s, d], k[batch..., t, d], v[batch..., t, e], bias[batch..., s, t]) is
// softmax(scale * q k' + bias) v. The bias may be left out.
struct Attention {
  static constexpr std::string_view name = "attention";
  double scale = 1;
  bool guarded = false;  // A row whose softmax is NaN gives zeros.
  void fields(Fields& f) { f("scale", scale), f("guarded", guarded); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
