// Attention as two products of tiles. A task takes one tile of queries through all the keys, so its
// scores stay in the cache. Their softmax is in f32, and is rounded to bf16 for the second product.
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/narrow/staging.h"
#include "schedule/cpu/narrow/templates.h"
#include "schedule/cpu/vectors.h"
#include "schedule/generic.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Reducer;
using kernel::Scope;

// For fewer queries, packing the keys and values costs more than tiles save.
constexpr int64_t kFewestQueries = 16;

class TileAttention {
 public:
  TileAttention(const Task& task, Attention attention, FilledAccess queries, const Multiplier& by)
      : a_(std::move(attention)),
        queries_(std::move(queries)),
        by_(by),
        vector_(by.tile.vector_type()),
        scores_{.batch = a_.batch, .m = a_.query, .n = a_.key, .k = a_.depth, .a = a_.q, .b = a_.k},
        values_{.batch = a_.batch, .n = a_.width, .k = a_.key, .b = a_.v},
        loops_(task, "attention_amx") {}

  Scheduled write() && {
    const int rows = by_.tile.rows;
    const Dim tile = loops_.grid_index("tile", ceil_div(a_.query.size(), rows));
    a_.batch.bind(loops_.grid_index("batch", a_.batch.size()), batch_);
    const Dim count = loops_.bind("count", min(a_.query.size() - tile * rows, rows));
    const Dim is_packed = follows_sibling(loops_);
    const Buffer keys = pack(scores_, is_packed);
    const Buffer values = pack(values_, is_packed);
    const auto locate = [&](const Dim& row) {
      Bindings at = batch_;
      a_.query.bind(loops_.bind_index("query", tile * rows + row, a_.query.size()), at);
      return at;
    };

    const Buffer queries = allocate_rows(scores_);
    RowCopier copier(loops_, scores_, queries_, by_);
    loops_.loop("row", count, [&](const Dim& row) {
      copier.copy(batch_, tile * rows + row, queries, row * stride_of_rows(by_, scores_.k.size()));
    });
    const Buffer scores = product(scores_, queries, keys, count);
    const Buffer weights = allocate_rows(values_);
    const Buffer totals = loops_.allocate("totals", DType::F32, {rows}, Scope::Local);
    loops_.loop("row", count, [&](const Dim& row) {
      make_logits(scores, row, locate(row));
      loops_.store(totals, {row}, make_weights(scores, row, weights));
    });
    const Buffer sums = product(values_, weights, values, count);
    const auto read = [&](const Dim& row, const Dim& column) {
      return normalized(kernel::load(sums, {row, column}, vector_.lanes),
                        kernel::load(totals, {row}));
    };
    const auto vectors = static_cast<int>(divide_up(a_.width.size().value(), vector_.lanes));
    finish(loops_, {count, a_.width, 0, vectors, vector_.lanes, locate, read},
           loops_.task().block().stores, a_.result);
    return std::move(loops_).finish();
  }

 private:
  Dim steps_of(const Contraction& c) const { return ceil_div(c.k.size(), by_.step); }
  Dim panels_of(const Contraction& c) const { return ceil_div(c.n.size(), by_.tile.columns()); }
  Dim panel_size(const Contraction& c) const { return steps_of(c) * by_.step * by_.tile.columns(); }

  Buffer allocate_rows(const Contraction& c) {
    return loops_.allocate("rows", by_.row_type, {by_.tile.rows * stride_of_rows(by_, c.k.size())},
                           Scope::Shared);
  }

  Buffer pack(const Contraction& c, const Dim& is_packed) {
    Buffer panels =
        loops_.allocate("panels", by_.panel_type, {panels_of(c) * panel_size(c)}, Scope::Shared);
    loops_.when(equal(is_packed, 0), [&] {
      loops_.loop("panel", panels_of(c), [&](const Dim& panel) {
        pack_panel(loops_, c, by_, batch_, panel * by_.tile.columns(), panels,
                   panel * panel_size(c));
      });
    });
    return panels;
  }

  // Each row has room for a step more, and an odd number of cache lines.
  Buffer product(const Contraction& c, const Buffer& rows, const Buffer& panels, const Dim& count) {
    const int columns = by_.tile.columns();
    const Dim length = panels_of(c) * columns + by_.step + vector_.lanes;
    Buffer sums = loops_.allocate("sums", DType::F32, {by_.tile.rows, length}, Scope::Shared);
    loops_.loop("panel", panels_of(c), [&](const Dim& panel) {
      const TileFactors factors = {.rows = rows,
                                   .row_stride = stride_of_rows(by_, c.k.size()),
                                   .panel = panels,
                                   .panel_start = panel * panel_size(c),
                                   .steps = steps_of(c)};
      multiply(loops_, by_, factors, count, sums, panel * columns);
    });
    return sums;
  }

  // Those past the last key are minus infinity, up to a whole step.
  void make_logits(const Buffer& scores, const Dim& row, const Bindings& at) {
    for_each_vector(loops_, a_.key.size(), vector_.lanes, [&](const Dim& key, const Lanes& lanes) {
      Point point = {at, lanes};
      a_.key.bind(key, point.axes);
      const Shape place = {row, substitute(key, {{lanes.index, 0}})};
      Evaluator logit(loops_, point);
      logit.provide(a_.scores, kernel::load(scores, place, vector_.lanes));
      loops_.store(scores, place, logit.value(a_.logit));
    });
    loops_.store(scores, {row, a_.key.size()}, identity(Reducer::Max, {DType::F32, by_.step}));
  }

  // Gives their total.
  Expr make_weights(const Buffer& logits, const Dim& row, const Buffer& weights) {
    const auto over_keys = [&](Reducer reducer, const auto& step) {
      const Buffer held = loops_.allocate("held", DType::F32, {vector_.lanes}, Scope::Local);
      loops_.store(held, {0}, identity(reducer, vector_));
      loops_.loop("step", steps_of(values_), [&](const Dim& whole) {
        loops_.unrolled("part", by_.step / vector_.lanes, [&](const Dim& part) {
          const Dim key = whole * by_.step + part * vector_.lanes;
          const Expr logit = loops_.let("logit", kernel::load(logits, {row, key}, vector_.lanes));
          loops_.store(held, {0}, step(kernel::load(held, {0}, vector_.lanes), logit, key));
        });
      });
      return reduce_lanes(loops_, reducer, kernel::load(held, {0}, vector_.lanes));
    };
    // A NaN need not reach the maximum, since its own weight is one.
    const Expr top = over_keys(Reducer::Max, [](const Expr& most, const Expr& logit, const Dim&) {
      return select(apply(Function::Less, {most, logit}), logit, most);
    });
    return over_keys(Reducer::Sum, [&](const Expr& total, const Expr& logit, const Dim& key) {
      const Expr weight = loops_.let("weight", apply(Function::Exp, {logit - top}));
      loops_.store(weights, {row * stride_of_rows(by_, values_.k.size()) + key},
                   cast(weight, by_.row_type));
      return total + weight;
    });
  }

  Expr normalized(const Expr& sum, const Expr& total) const {
    const Expr zero = kernel::constant({DType::F32}, 0);
    Expr is_void = apply(Function::Equal, {total, zero});  // There are no keys.
    if (a_.guarded) is_void = apply(Function::Or, {is_void, apply(Function::IsNan, {total})});
    return select(is_void, zero, sum * (kernel::constant({DType::F32}, 1) / total));
  }

  Attention a_;
  FilledAccess queries_;
  Multiplier by_;
  kernel::Type vector_;
  Contraction scores_;
  Contraction values_;
  Loops loops_;
  Bindings batch_;
};

}  // namespace

std::optional<Scheduled> narrow_attention(const Task& task) {
  constexpr int64_t kWidestValues = 256;  // The epilogue is unrolled along them.
  std::optional<Attention> a = task.target.has_amx() ? find_attention(task.block()) : std::nullopt;
  if (!a || likely(task, a->query) < kFewestQueries) return std::nullopt;
  const std::optional<int64_t> width = a->width.size().constant();
  std::optional<FilledAccess> queries = as_filled_access(a->q);
  if (!width || *width > kWidestValues || !queries) return std::nullopt;
  for (const Expr& factor : {a->q, a->k, a->v}) {
    if (factor.type().dtype != DType::BF16 || !as_access(factor)) return std::nullopt;
  }
  const Multiplier by = in_tiles(DType::BF16, DType::BF16, 2);
  return TileAttention(task, *std::move(a), *std::move(queries), by).write();
}

}  // namespace lissom::schedule::cpu
