// Between f32 and codes of 8 bits, each of which stands for (code - zero) * scale. The scale is an
// f32 and the zero point a code. Operands have the same shape: broadcasts are explicit.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// quantize(x, scale, zero): the nearest code, with ties to an even x / scale. A NaN gives the
// least.
struct Quantize {
  static constexpr std::string_view name = "quantize";
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// dequantize(codes, scale, zero)
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
