#include "graph/ops/unpack.h"

#include "graph/ops/rules.h"

namespace lissom::graph {

using kernel::Expr;
using Fn = kernel::Function;

constexpr int64_t kWordBits = 32;

Type Unpack::infer(TypeContext& cx) const {
  if (cx.operand_count() != 3) expect_operands(cx, 2);
  if (bits != 4 && bits != 8) fail("a code has 4 or 8 bits, got {}", bits);
  if (block < 1) fail("a block must have a positive size, got {}", block);
  require_nonnegative(cx, {columns});
  const Type& words = cx.operand(0);
  expect_rank(words, 3);
  if (words.dtype != DType::U32) fail("the words must be u32, got {}", words.dtype);
  const Dim strips = ceil_div(columns, kStrip);
  const Dim rows = words.shape[1] * (kWordBits / bits);
  require_equal(cx, words.shape, {strips, words.shape[1], kStrip}, "the sizes of the words");
  for (int i = 1; i < cx.operand_count(); ++i) {
    const Type& numbers = cx.operand(i);
    expect_rank(numbers, 3);
    if (numbers.dtype != DType::F32) fail("scales and zeros must be f32, got {}", numbers.dtype);
    require_equal(cx, numbers.shape, {strips, ceil_div(rows, block), kStrip},
                  "the sizes of the scales and zeros");
  }
  return {DType::F32, {rows, columns}};
}

Expr Unpack::element(Operands& in, const Shape& at) const {
  const auto read = [&](int operand, int64_t rows) {
    return in.read(operand, {at[1] / kStrip, at[0] / rows, at[1] % kStrip});
  };
  const int64_t per_word = kWordBits / bits;
  const Expr shifted =
      apply(Fn::ShiftRight, {read(0, per_word), kernel::size(at[0] % per_word * bits, DType::U32)});
  const Expr code = apply(Fn::And, {shifted, kernel::integer({DType::U32}, (1 << bits) - 1)});
  const Expr zero = in.count() == 3 ? read(2, block) : kernel::constant({}, 1 << (bits - 1));
  return (cast(code, DType::F32) - zero) * read(1, block);
}

}  // namespace lissom::graph
