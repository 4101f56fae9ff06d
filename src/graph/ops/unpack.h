// Weights that stay in a few bits each until a kernel multiplies by them.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// unpack(words: u32[s, k * bits / 32, 16], scales: f32[s, k / block, 16], zeros) -> f32[k, columns]
//
// The columns lie in `s` strips of 16. A word holds the codes of neighbouring rows of one column,
// the first in its low bits, and a code stands for (code - zero) * scale. The zeros are whole
// numbers in the type and shape of the scales; if they are left out, each is 2^(bits - 1).
struct Unpack {
  static constexpr std::string_view name = "unpack";
  static constexpr int64_t kStrip = 16;
  int64_t bits = 4;
  int64_t block = 32;
  int64_t columns = 0;
  void fields(Fields& f) { f("bits", bits), f("block", block), f("columns", columns); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
