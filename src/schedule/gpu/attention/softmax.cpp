// From scores to weights, and from sums to results.
#include <array>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernel/intrinsics.h"
#include "schedule/gpu/attention/worker.h"

namespace lissom::schedule::flash {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Reducer;

Expr real(double value, int lanes = 1) { return kernel::constant({DType::F32, lanes}, value); }

// A value for each of a thread's two rows, as one for each element of a tile, and the way back.
Expr by_element(const Expr& rows) { return kernel::shuffle({rows}, {0, 0, 1, 1}); }
Expr by_row(Reducer reducer, const Expr& tile) {
  return combine(reducer, kernel::shuffle({tile}, {0, 2}), kernel::shuffle({tile}, {1, 3}));
}

}  // namespace

std::optional<double> plain_scale(const Attention& attention) {
  const Expr& logit = attention.logit;
  if (logit.get() == attention.scores.get()) return 1;
  if (logit->kind != kernel::ExprKind::Apply || logit->function != Function::Mul ||
      logit->operands[1].get() != attention.scores.get()) {
    return std::nullopt;
  }
  const Expr& factor = logit->operands[0];
  if (factor->kind != kernel::ExprKind::Constant || !(factor->real > 0)) return std::nullopt;
  return factor->real;
}

Softmax::Softmax(const Worker& worker)
    : sums(worker.tiles("sums", worker.plan.width)),
      worker_(worker),
      scale_(plain_scale(worker.attention)) {
  const int strips = worker.plan.strips;
  tops_ = worker.loops.allocate("tops", DType::F32, {strips, 2}, kernel::Scope::Local);
  totals_ = worker.loops.allocate("totals", DType::F32, {strips, 2}, kernel::Scope::Local);
  // A finite start gives masked keys a weight of zero, not NaN, even before any other key is seen.
  const double lowest = std::numeric_limits<float>::lowest();
  const double start = scale_ ? lowest / std::max(1.0, 2 * *scale_) : lowest;
  worker.loops.store(tops_, {0, 0}, real(start, 2 * strips));
  worker.loops.store(totals_, {0, 0}, real(0, 2 * strips));
}

void Softmax::preload(const Dim& first_key) {
  if (scale_) return;
  const Attention& attention = worker_.attention;
  const Dim own_key = worker_.loops.bind("key", first_key + 2 * worker_.quad);
  for (int strip = 0; strip < worker_.plan.strips; ++strip) {
    const Dim query = worker_.warp_query + strip * kStrip + worker_.row;
    const std::array rows = {worker_.axes_of_query(query), worker_.axes_of_query(query + 8)};
    for (int i = 0; i < worker_.plan.warp_keys / 2; ++i) {
      const Dim key = own_key + i / 4 * 8 + i % 2;
      Point point = {.axes = rows[i / 2 % 2], .guard = less(key, attention.key.size())};
      attention.key.bind(key, point.axes);
      hooks_.emplace_back(worker_.loops, std::move(point)).preload(attention.logit, false);
    }
  }
}

void Softmax::apply_hook(const Buffer& scores) {
  for (int i = 0; i < std::ssize(hooks_); ++i) {
    const Shape at = delinearize(i, scores->shape);
    hooks_[i].provide(worker_.attention.scores, load(scores, at));
    worker_.loops.store(scores, at, hooks_[i].value(worker_.attention.logit));
  }
}

void Softmax::mask_tail(const Dim& first_key, const Buffer& scores) const {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  const Dim keys = worker_.attention.key.size();
  if (is_multiple(keys, plan.step_keys())) return;
  loops.when(less(keys, first_key + plan.warp_keys), [&] {
    loops.unrolled("strip", plan.strips, [&](const Dim& strip) {
      loops.unrolled("i", plan.warp_keys / 2, [&](const Dim& i) {
        const Dim key = first_key + i / 4 * 8 + 2 * worker_.quad + i % 2;
        loops.store(scores, {strip, i / 4, i % 4}, real(-std::numeric_limits<double>::infinity()),
                    less_equal(keys, key));
      });
    });
  });
}

// The difference comes first because a mask may make both too large to multiply.
Expr Softmax::weight(const Expr& logit, const Expr& top) const {
  return apply(Function::Exp2, {(logit - top) * real(scale_.value_or(1) * std::numbers::log2e)});
}

Expr Softmax::across_quad(Reducer reducer, Expr value) const {
  for (const int mask : {1, 2}) {
    value = worker_.loops.let("own", value);
    value = combine(reducer, value, kernel::intrinsic("shuffle_xor", {value}, {mask}));
  }
  return worker_.loops.let("quad", value);
}

void Softmax::update(const Dim& strip, const Buffer& scores) const {
  Loops& loops = worker_.loops;
  const int tiles = worker_.plan.warp_keys / 8;
  const Expr before = loops.let("before", load(tops_, {strip, 0}, 2));
  const auto accumulate = [&](const Buffer& into, Reducer reducer, const Expr& tile) {
    loops.store(into, {strip, 0},
                combine(reducer, load(into, {strip, 0}, 2), by_row(reducer, tile)));
  };
  loops.unrolled("tile", tiles, [&](const Dim& tile) {
    accumulate(tops_, Reducer::Max, loops.let("logits", load(scores, {strip, tile, 0}, 4)));
  });
  const Expr top = across_quad(Reducer::Max, load(tops_, {strip, 0}, 2));
  loops.store(tops_, {strip, 0}, top);

  const Expr shrink = loops.let("shrink", weight(before, top));
  loops.store(totals_, {strip, 0}, load(totals_, {strip, 0}, 2) * shrink);
  loops.unrolled("tile", worker_.plan.width / 8, [&](const Dim& tile) {
    loops.store(sums, {strip, tile, 0}, load(sums, {strip, tile, 0}, 4) * by_element(shrink));
  });
  loops.unrolled("tile", tiles, [&](const Dim& tile) {
    const Expr logits = load(scores, {strip, tile, 0}, 4);
    Expr weights = weight(logits, by_element(top));
    if (scale_) {
      const double factor = *scale_ * std::numbers::log2e;
      weights = apply(Function::Exp2, {fma(logits, real(factor), by_element(top * real(-factor)))});
    }
    weights = loops.let("weights", weights);
    loops.store(scores, {strip, tile, 0}, weights);
    accumulate(totals_, Reducer::Sum, weights);
  });
}

void Softmax::step(const Dim& first_key, const Buffer& scores) {
  apply_hook(scores);
  mask_tail(first_key, scores);
  worker_.loops.unrolled("strip", worker_.plan.strips,
                         [&](const Dim& strip) { update(strip, scores); });
}

Expr Softmax::merge(const Buffer& partials, const Buffer& scales, const Dim& query,
                    const Dim& column, int lanes) const {
  Loops& loops = worker_.loops;
  const int parts = worker_.plan.key_warps;
  const Expr pairs = loops.let("scales", load(scales, {query, 0, 0}, 2 * parts));
  Expr top = slice_lanes(pairs, 0);
  for (int part = 1; part < parts; ++part)
    top = combine(Reducer::Max, top, slice_lanes(pairs, 2 * part));
  top = loops.let("top", top);
  Expr total = real(0);
  Expr sum = real(0, lanes);
  for (int part = 0; part < parts; ++part) {
    const Expr share = loops.let("share", weight(slice_lanes(pairs, 2 * part), top));
    total = total + share * slice_lanes(pairs, 2 * part + 1);
    sum = sum + share * load(partials, {part, query, column}, lanes);
  }
  return quotient(sum, loops.let("total", total));
}

Expr Softmax::quotient(const Expr& sum, const Expr& total) const {
  const Expr is_valid = worker_.attention.guarded
                            ? apply(Function::Less, {real(0), total})
                            : kernel::holds(less(0, worker_.attention.key.size()));
  return select(is_valid, sum / total, real(0));
}

void Softmax::finish_in_registers(const Products& products) const {
  Loops& loops = worker_.loops;
  const Attention& attention = worker_.attention;
  const int64_t width = attention.width.size().value();
  const Lanes lanes(static_cast<int>(std::gcd<int64_t>(4, width)));
  loops.unrolled("row", int64_t{2} * worker_.plan.strips, [&](const Dim& row) {
    const Dim query = worker_.first_query + worker_.warp_query + 8 * row + worker_.row;
    const Expr total = across_quad(Reducer::Sum, load(totals_, {row / 2, row % 2}));
    loops.unrolled("pair", worker_.plan.width / kStrip, [&](const Dim& pair) {
      const auto in_tile = [&](const Dim& tile) {
        return load(sums, {row / 2, tile, row % 2 * 2}, 2);
      };
      const Expr own =
          loops.let("own", kernel::join_lanes({in_tile(2 * pair), in_tile(2 * pair + 1)}));
      const Products::Quartet quartet = products.gather(pair, own);
      const Expr results = loops.let("results", quotient(quartet.values, total));
      for (int first = 0; first < 4; first += lanes.width) {
        const Dim column = quartet.column + first;
        Point point = {worker_.batch, lanes,
                       less(query, attention.query.size()) * less(column, width)};
        attention.query.bind(query, point.axes);
        attention.width.bind(column + lanes.index, point.axes);
        Evaluator epilogue(loops, std::move(point));
        epilogue.provide(attention.result, slice_lanes(results, first, lanes.width));
        epilogue.store_results();
      }
    });
  });
}

void Softmax::finish(const Products& products) const {
  if (!worker_.plan.merges()) return finish_in_registers(products);
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  const Buffer partials = loops.allocate(
      "partials", DType::F32, {plan.key_warps, plan.block_queries(), plan.partial_pitch()},
      kernel::Scope::Shared, kChunkBytes);
  const Buffer scales =
      loops.allocate("scales", DType::F32, {plan.block_queries(), plan.key_warps, 2},
                     kernel::Scope::Shared, kChunkBytes);
  loops.unrolled("row", int64_t{2} * plan.strips, [&](const Dim& row) {
    const Dim query = worker_.warp_query + 8 * row + worker_.row;
    const Expr total = across_quad(Reducer::Sum, load(totals_, {row / 2, row % 2}));
    loops.store(scales, {query, worker_.key_warp, 0},
                kernel::join_lanes({load(tops_, {row / 2, row % 2}), total}));
    loops.unrolled("tile", plan.width / 8, [&](const Dim& tile) {
      loops.store(partials, {worker_.key_warp, query, products.column(tile)},
                  load(sums, {row / 2, tile, row % 2 * 2}, 2));
    });
  });
  loops.run("barrier");
  finish_from_shared(partials, scales);
}

void Softmax::finish_from_shared(const Buffer& partials, const Buffer& scales) const {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  const Attention& attention = worker_.attention;
  const int64_t width = attention.width.size().value();
  const Lanes lanes(static_cast<int>(std::gcd<int64_t>(4, width)));
  const int64_t per_row = width / lanes.width;
  const int64_t pieces = plan.block_queries() * per_row;
  const auto finish_piece = [&](const Dim& round) {
    const Dim piece = round * plan.threads() + worker_.thread;
    const Dim query = piece / per_row;
    const Dim column = piece % per_row * lanes.width;
    Point point = {worker_.batch, lanes,
                   less(piece, pieces) * less(worker_.first_query + query, attention.query.size())};
    attention.query.bind(worker_.first_query + query, point.axes);
    attention.width.bind(column + lanes.index, point.axes);
    Evaluator epilogue(loops, std::move(point));
    epilogue.provide(attention.result, merge(partials, scales, min(query, plan.block_queries() - 1),
                                             column, lanes.width));
    epilogue.store_results();
  };
  constexpr int64_t kMostUnrolledRounds = 4;
  const int64_t rounds = divide_up(pieces, plan.threads());
  rounds <= kMostUnrolledRounds ? loops.unrolled("round", rounds, finish_piece)
                                : loops.loop("round", rounds, finish_piece);
}

}  // namespace lissom::schedule::flash
