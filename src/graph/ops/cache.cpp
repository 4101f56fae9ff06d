#include "graph/ops/cache.h"

#include "graph/ops/rules.h"

namespace lissom::graph {

Type Cache::infer(TypeContext& cx) const {
  Type result{dtype, shape};
  expect_axis(result, axis);
  require_nonnegative(cx, shape);
  if (stored != dtype && !(dtype == DType::F32 && is_half(stored))) {
    fail("a cache of {} cannot be stored as {}", dtype, stored);
  }
  cx.require(less_equal(shape[axis], capacity), "{} rows exceed the cache's capacity, {}",
             {shape[axis], capacity});
  if (cx.operand_count() == 0) return result;

  expect_operands(cx, 1);
  Type fresh = cx.operand(0);
  if (fresh.dtype != dtype) fail("expected {}, got {}", dtype, fresh.dtype);
  expect_rank(fresh, shape.size());
  cx.require(less_equal(fresh.shape[axis], shape[axis]), "{} new rows exceed the cache's {}",
             {fresh.shape[axis], shape[axis]});
  fresh.shape[axis] = shape[axis];
  require_equal(cx, shape, fresh.shape, "the sizes of the cache and its new rows");
  return result;
}

}  // namespace lissom::graph
