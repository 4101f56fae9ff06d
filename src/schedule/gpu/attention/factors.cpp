// Brings queries, keys and values to shared memory.
#include <numeric>

#include "schedule/gpu/attention/worker.h"

namespace lissom::schedule::flash {
namespace {

using kernel::Expr;

// The access that the factor is, if its rows can be copied as they are, in aligned chunks.
std::optional<Access> as_copy(const Expr& factor, const Axes& columns, DType dtype) {
  auto access = as_access(factor);
  if (!access || access->buffer->dtype != dtype || access->condition != 1 ||
      access->buffer->alignment < kChunkBytes || columns.indices.empty()) {
    return std::nullopt;
  }
  const Dim& column = columns.indices[0];
  const int chunk = kChunkBytes / size_of(dtype);
  const bool aligned =
      is_multiple(access->offset - column, chunk) && is_multiple(column.extent(), chunk);
  return aligned && stride_of(access->offset, column) == Dim(1) ? access : std::nullopt;
}

}  // namespace

Factors::Factors(const Worker& worker) : worker_(worker) {
  const Plan& plan = worker.plan;
  const auto allocate = [&](std::string_view name, int rows, int columns) {
    return worker.loops.allocate(name, plan.dtype, {rows, plan.pitch(columns)},
                                 kernel::Scope::Shared);
  };
  queries = allocate("queries", plan.block_queries(), plan.depth);
  const auto allocate_ring = [&](std::string_view name, int columns) {
    constexpr int kWidestBand = 64;
    const int rows = plan.stages * plan.step_keys();
    if (!plan.warpgroups) return allocate(name, rows, columns);
    const int band = std::gcd(columns, kWidestBand);
    return worker.loops.allocate_swizzled(name, plan.dtype, {columns / band, rows, band});
  };
  keys = allocate_ring("keys", plan.depth);
  values = allocate_ring("values", plan.width);
}

Shape Factors::position(const kernel::Buffer& buffer, const Dim& row, const Dim& column) {
  if (buffer->swizzle == 0) return {row, column};
  return {column / buffer->shape[2], row, column % buffer->shape[2]};
}

void Factors::fetch_queries() const {
  const Attention& attention = worker_.attention;
  fetch({attention.q, attention.query, attention.depth, worker_.plan.depth}, worker_.first_query,
        worker_.plan.block_queries(), queries, 0);
}

void Factors::fetch_step(const Dim& step) const {
  const Attention& attention = worker_.attention;
  const int rows = worker_.plan.step_keys();
  const Dim to_row = step % worker_.plan.stages * rows;
  fetch({attention.k, attention.key, attention.depth, worker_.plan.depth}, step * rows, rows, keys,
        to_row);
  fetch({attention.v, attention.key, attention.width, worker_.plan.width}, step * rows, rows,
        values, to_row);
}

Dim Factors::warp_row(const Dim& step) const {
  const Plan& plan = worker_.plan;
  return step % plan.stages * plan.step_keys() + worker_.key_warp * plan.warp_keys;
}

void Factors::fetch(const Source& source, const Dim& first, int rows, const kernel::Buffer& to,
                    const Dim& to_row) const {
  Loops& loops = worker_.loops;
  const int threads = worker_.plan.threads();
  const int chunk = kChunkBytes / size_of(to->dtype);
  const Lanes lanes(static_cast<int>(std::gcd<int64_t>(chunk, source.columns.size().value())));
  const int64_t per_row = source.padded_columns / lanes.width;
  const auto copy = as_copy(source.factor, source.columns, to->dtype);

  const auto fetch_piece = [&](const Dim& round) {
    const Dim piece = round * threads + worker_.thread;
    const Dim row = piece / per_row;
    const Dim column = piece % per_row * lanes.width;
    Point point = {worker_.batch, lanes,
                   less(first + row, source.rows.size()) * less(column, source.columns.size())};
    source.rows.bind(first + row, point.axes);
    source.columns.bind(copy ? column : column + lanes.index, point.axes);
    const Expr wanted = kernel::holds(point.guard);
    const Shape at = position(to, to_row + row, column);
    loops.when(less(row, rows), [&] {
      if (copy) {
        const Expr from = address(loops.flat(copy->buffer), {substitute(copy->offset, point.axes)});
        return loops.run("copy_async", {address(to, at), from, wanted}, {0});
      }
      const Expr value = cast(Evaluator(loops, point).value(source.factor), DType::F32);
      const Expr padded = select(wanted, value, constant(value.type(), 0));
      loops.store(to, at, cast(padded, to->dtype));
    });
  };
  const int64_t rounds = divide_up(rows * per_row, threads);
  copy ? loops.unrolled("round", rounds, fetch_piece) : loops.loop("round", rounds, fetch_piece);
}

}  // namespace lissom::schedule::flash
