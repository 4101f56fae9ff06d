// The instructions for narrow factors read several neighbours along k at once, and AMX reads whole
// tiles. So, unlike in f32, the first factor is not read where it lies: a task copies its block of
// rows, which takes care of windows, padding and types, and then takes one panel after another.
#include "graph/quantized_weights.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/narrow/panels.h"
#include "schedule/cpu/narrow/staging.h"
#include "schedule/cpu/narrow/templates.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Scope;

class NarrowWriter {
 public:
  NarrowWriter(const Task& task, Contraction contraction, FilledAccess a, const Problem& problem,
               const Multiplier& by)
      : c_(std::move(contraction)),
        a_(std::move(a)),
        by_(by),
        is_packed_(problem.is_packed),
        shares_(choose_shares(task.target, by, problem, likely(task, c_.batch))),
        steps_(ceil_div(c_.k.size(), by.step)),
        panels_(ceil_div(c_.n.size(), by.tile.columns())),
        panel_size_(steps_ * by.step * by.tile.columns()),
        row_stride_(stride_of_rows(by, c_.k.size())),
        loops_(task, std::string(c_.k.indices.size() > 1 ? "conv_" : "matmul_").append(by.name())) {
  }

  Scheduled write() && {
    const Dim tiles = ceil_div(c_.m.size(), by_.tile.rows);
    const Dim blocks = ceil_div(tiles, shares_.tiles_in_block);
    const Dim groups = ceil_div(panels_, shares_.panels_in_group);
    const Dim group = loops_.grid_index("group", groups);
    const Run block(loops_, tiles, blocks, loops_.grid_index("block", blocks));
    const Dim batch = loops_.grid_index("batch", c_.batch.size());
    c_.batch.bind(batch, batch_);

    RowCopier copier(loops_, c_, a_, by_);
    copy_rows(copier, block);
    b_ = is_packed_ ? pack_constant(copier.shifts_sign())
                    : loops_.allocate("panel", by_.panel_type, {panel_size_}, Scope::Shared);
    const Run panels(loops_, panels_, groups, group);
    loops_.loop("panel", panels.count, [&](const Dim& step) {
      const Dim panel = loops_.bind_index("number", panels.first + step, panels_);
      const Dim column = panel * by_.tile.columns();
      if (!is_packed_) pack_panel(loops_, c_, by_, batch_, column, b_, 0);
      const Dim number = batch * panels_ + panel;
      const Buffer wide = widen_panel(number);
      loops_.loop("tile", block.count, [&](const Dim& tile) {
        TileFactors factors = factors_of(tile, number);
        if (wide) factors.panel = wide, factors.panel_start = 0;
        write_tile(factors, (block.first + tile) * by_.tile.rows, column);
      });
    });
    return std::move(loops_).finish();
  }

 private:
  // Rows past the end keep whatever was there, since nothing reads their sums.
  void copy_rows(RowCopier& copier, const Run& block) {
    const int64_t most = shares_.tiles_in_block * by_.tile.rows;
    rows_ = loops_.allocate("rows", by_.row_type, {most * row_stride_}, Scope::Shared);
    loops_.when(equal(follows_sibling(loops_), 0), [&] {
      const Dim first = block.first * by_.tile.rows;
      loops_.loop(
          "copied", min(block.count * by_.tile.rows, c_.m.size() - first),
          [&](const Dim& row) { copier.copy(batch_, first + row, rows_, row * row_stride_); });
    });
  }

  Buffer pack_constant(bool needs_sums) {
    const Tensor packed = pack_weights(
        loops_.task(), c_, interleaved_packing(by_, panels_.value(), panel_size_.value()));
    if (needs_sums) {
      const Tensor::Sizes shape = {(c_.batch.size() * panels_).value(), steps_.value(),
                                   by_.tile.columns(), by_.group};
      const Tensor sums = graph::sum_weights(packed.reshaped(shape), {1, 3});
      column_sums_ = loops_.add_constant("column_sums", sums);
    }
    return loops_.add_constant("panels", packed);
  }

  // Halves that many tiles read become f32 once, since that takes turns from the products. Null
  // where each tile is to do it.
  Buffer widen_panel(const Dim& panel) {
    constexpr int64_t kFewestTiles = 6;
    if (by_.kind != Multiplier::Kind::Floats || shares_.tiles_in_block < kFewestTiles) return {};
    Buffer wide = loops_.allocate("wide", DType::F32, {panel_size_}, Scope::Shared);
    const int lanes = by_.tile.columns();
    loops_.loop("k", steps_, [&](const Dim& k) {
      const Expr halves = kernel::load(b_, {start_of(panel) + k * lanes}, lanes);
      loops_.store(wide, {k * lanes}, cast(halves, DType::F32));
    });
    return wide;
  }

  Dim start_of(const Dim& panel) const { return is_packed_ ? panel * panel_size_ : 0; }

  // The panel is counted through the whole batch.
  TileFactors factors_of(const Dim& tile, const Dim& panel) {
    TileFactors factors = {.rows = rows_,
                           .first_row = tile * by_.tile.rows * row_stride_,
                           .row_stride = row_stride_,
                           .panel = b_,
                           .panel_start = start_of(panel),
                           .steps = steps_};
    factors.each_turn = [this, tile, panel](const Dim& done, int steps) {
      if (!is_packed_ || panels_ == 1) return;
      fetch_next_panel(loops_, by_, shares_, b_, start_of(panel + 1), tile * steps_ + done, steps);
    };
    if (!column_sums_) return factors;
    // This takes away what shifting the rows' signs adds.
    factors.initial = [this, panel](int /*row*/, int vector) {
      const Dim column = panel * by_.tile.columns() + vector * by_.tile.lanes;
      return kernel::load(column_sums_, {column}, by_.tile.lanes) *
             kernel::integer({DType::I32}, INT8_MIN);
    };
    return factors;
  }

  void write_tile(const TileFactors& factors, const Dim& first_row, const Dim& first_column) {
    const Tile& tile = by_.tile;
    const Buffer spilled =
        loops_.allocate("spilled", tile.dtype, {tile.rows, tile.columns()}, Scope::Local);
    const Dim left = c_.m.size() - first_row;
    const int64_t rest = (c_.m.size() % tile.rows).constant().value_or(1);
    const bool may_be_short = 0 < rest && rest <= by_.short_rows;
    multiply(loops_, by_, factors, may_be_short ? left : tile.rows, spilled);
    const auto locate = [&](const Dim& row) {
      Bindings at = batch_;
      c_.m.bind(loops_.bind_index("m", first_row + row, c_.m.size()), at);
      return at;
    };
    finish_sums(loops_, c_, tile, min(left, tile.rows), first_column, locate,
                [&](const Dim& row, const Dim& column, int lanes) {
                  return kernel::load(spilled, {row, column}, lanes);
                });
  }

  Contraction c_;
  FilledAccess a_;
  Multiplier by_;
  bool is_packed_;
  Shares shares_;
  Dim steps_;
  Dim panels_;
  Dim panel_size_;
  Dim row_stride_;
  Loops loops_;
  Bindings batch_;
  Buffer rows_;
  Buffer b_;
  Buffer column_sums_;
};

// A factor of bytes is widened to i32 in the block.
DType narrow_type(const Expr& factor, const Access& access) {
  return factor.type().dtype == DType::I32 ? access.buffer->dtype : factor.type().dtype;
}

}  // namespace

std::optional<Scheduled> narrow_contraction(const Task& task) {
  std::optional<Contraction> c = find_contraction(task.block());
  if (!c || !can_sum(c->dot.type().dtype)) return std::nullopt;
  std::optional<FilledAccess> a = as_filled_access(c->a);
  const std::optional<Access> b = as_access(c->b);
  if (!a || !b) return std::nullopt;
  const Problem problem = {narrow_type(c->a, *a), narrow_type(c->b, *b), likely(task, c->m),
                           likely(task, c->n),    likely(task, c->k),    can_pack(task, *c)};
  const std::optional<Multiplier> by = choose_multiplier(task.target, problem);
  if (!by || by->tile.dtype != c->dot.type().dtype) return std::nullopt;
  return NarrowWriter(task, *std::move(c), *std::move(a), problem, *by).write();
}

}  // namespace lissom::schedule::cpu
