#include "graph/ops/contractions.h"

#include "graph/ops/rules.h"

namespace lissom::graph {
namespace {

using kernel::Expr;
using kernel::Reducer;

Shape batch_of(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }
const Dim& rows_of(const Shape& matrices) { return matrices[matrices.size() - 2]; }

Shape in_batch(Shape batch, const Dim& row, const Dim& column) {
  batch.insert(batch.end(), {row, column});
  return batch;
}

void expect_matrices(const TypeContext& cx) {
  for (int i = 0; i < cx.operand_count(); ++i) {
    if (cx.operand(i).rank() < 2) fail("expected rank 2 or more, got {}", cx.operand(i));
  }
}

DType common_float(const TypeContext& cx) {
  const DType dtype = common_dtype(cx);
  if (!is_float(dtype)) fail("expected floats, got {}", dtype);
  return dtype;
}

bool multiplies_bytes(const TypeContext& cx) {
  return is_byte(cx.operand(0).dtype) && is_byte(cx.operand(1).dtype);
}

Expr read_factor(Operands& in, int operand, const Shape& at) {
  const Expr factor = in.read_factor(operand, at);
  return is_byte(factor.type().dtype) ? cast(factor, DType::I32) : factor;
}

}  // namespace

Type MatMul::infer(TypeContext& cx) const {
  expect_operands(cx, 2);
  expect_matrices(cx);
  const DType dtype = multiplies_bytes(cx) ? DType::I32 : common_dtype(cx);
  expect_arithmetic(dtype);
  const Shape& a = cx.operand(0).shape;
  const Shape& b = cx.operand(1).shape;
  if (b.size() > 2) require_equal(cx, batch_of(a), batch_of(b), "the batch sizes");
  require_equal(cx, a.back(), rows_of(b), "the inner sizes");
  return {dtype, in_batch(batch_of(a), rows_of(a), b.back())};
}

Expr MatMul::element(Operands& in, const Shape& at) const {
  // Weights have constant sizes, which the templates want.
  const Dim& depth = rows_of(in.type(1).shape);
  const Dim k = in.new_index(depth.is_constant() ? depth : in.type(0).shape.back());
  const Shape batch = batch_of(at);
  return kernel::reduce(
      Reducer::Dot, {k},
      {read_factor(in, 0, in_batch(batch, rows_of(at), k)),
       read_factor(in, 1, in_batch(in.type(1).rank() > 2 ? batch : Shape(), k, at.back()))});
}

Type Conv::infer(TypeContext& cx) const {
  if (cx.operand_count() != 3) expect_operands(cx, 2);
  const bool is_whole = multiplies_bytes(cx) || common_dtype(cx) == DType::I32;
  const DType dtype = is_whole ? DType::I32 : common_float(cx);
  const Type& x = cx.operand(0);
  if (cx.operand_count() == 3) {
    const Type& fill = cx.operand(2);
    if (!is_whole || fill.dtype != x.dtype || fill.rank() != 0) {
      fail("only integers take a fill, which is a scalar of their type; got {} for {}", fill, x);
    }
  }
  const Type& w = cx.operand(1);
  expect_rank(w, window.strides.size() + 2);
  Shape shape = window.infer(cx, x, Shape(w.shape.begin() + 2, w.shape.end()));
  if (groups < 1) fail("the number of groups must be positive, got {}", groups);
  require_equal(cx, x.shape[1], w.shape[1] * groups, "the channels of the input and the filters");
  cx.require(equal(w.shape[0] % groups, 0), "{} filters do not divide into {} groups",
             {w.shape[0], groups});
  shape[1] = w.shape[0];
  return {dtype, std::move(shape)};
}

Expr Conv::element(Operands& in, const Shape& at) const {
  const Shape& w = in.type(1).shape;
  Shape over;
  for (size_t i = 2; i < w.size(); ++i) over.push_back(in.new_index(w[i]));
  auto [place, inside] = window.tap(in.type(0).shape, at, over);
  const Dim channel = in.new_index(w[1]);
  place[1] = groups == 1 || w[0] == 0 ? channel : at[1] / (w[0] / groups) * w[1] + channel;
  Shape weight = {at[1], channel};
  weight.insert(weight.end(), over.begin(), over.end());
  over.push_back(channel);

  const Expr x = read_factor(in, 0, place);
  const Expr fill = in.count() == 3 ? read_factor(in, 2, {}) : kernel::constant(x.type(), 0);
  return kernel::reduce(Reducer::Dot, std::move(over),
                        {kernel::choose(inside, x, fill), read_factor(in, 1, weight)});
}

Type Attention::infer(TypeContext& cx) const {
  if (cx.operand_count() != 4) expect_operands(cx, 3);
  expect_matrices(cx);
  const DType dtype = common_float(cx);
  const Shape& q = cx.operand(0).shape;
  const Shape& k = cx.operand(1).shape;
  const Shape& v = cx.operand(2).shape;
  const Shape batch = batch_of(q);
  require_equal(cx, batch, batch_of(k), "the batch sizes of the queries and keys");
  require_equal(cx, batch, batch_of(v), "the batch sizes of the queries and values");
  require_equal(cx, q.back(), k.back(), "the depths of the queries and keys");
  require_equal(cx, rows_of(k), rows_of(v), "the numbers of keys and values");
  if (cx.operand_count() == 4) {
    require_equal(cx, in_batch(batch, rows_of(q), rows_of(k)), cx.operand(3).shape,
                  "the sizes of the scores and the bias");
  }
  return {dtype, in_batch(batch, rows_of(q), v.back())};
}

Expr Attention::element(Operands& in, const Shape& at) const {
  const Shape batch = batch_of(at);
  const Dim& query = rows_of(at);
  const Dim key = in.new_index(rows_of(in.type(1).shape));
  const Dim depth = in.new_index(in.type(0).shape.back());
  Expr logit = kernel::reduce(Reducer::Dot, {depth},
                              {in.read_factor(0, in_batch(batch, query, depth)),
                               in.read_factor(1, in_batch(batch, key, depth))});
  if (scale != 1) logit = kernel::constant(logit.type(), scale) * logit;
  if (in.count() == 4) logit = logit + in.read(3, in_batch(batch, query, key));
  return kernel::reduce(guarded ? Reducer::GuardedSoftmaxDot : Reducer::SoftmaxDot, {key},
                        {logit, in.read_factor(2, in_batch(batch, key, at.back()))});
}

}  // namespace lissom::graph
