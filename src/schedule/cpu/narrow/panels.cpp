#include "schedule/cpu/narrow/panels.h"

#include "schedule/cpu/hooks.h"

namespace lissom::schedule::cpu {

Packing interleaved_packing(const Multiplier& by, int64_t panels, int64_t size) {
  const int64_t width = by.tile.columns();
  const int64_t group = by.group;
  return {.batch_stride = panels * size,
          .k_place = [=](int64_t k) { return k / group * group * width + k % group; },
          .n_place = [=](int64_t n) { return n / width * size + n % width * group; }};
}

void fetch_next_panel(Loops& loops, const Multiplier& by, const Shares& shares,
                      const kernel::Buffer& panels, const Dim& next, const Dim& done, int count) {
  const int64_t pace = divide_up(int64_t{by.step} * by.tile.columns(), shares.tiles_in_block);
  prefetch(loops, panels, next + done * pace, count * pace);
}

void finish_sums(Loops& loops, const Contraction& c, const Tile& tile, const Dim& rows,
                 const Dim& first_column, const std::function<Bindings(const Dim& row)>& locate,
                 const ReadSums& read) {
  const auto finish_in = [&](int lanes) {
    const auto vector = [&](const Dim& row, const Dim& column) { return read(row, column, lanes); };
    finish(loops, {rows, c.n, first_column, tile.columns() / lanes, lanes, locate, vector},
           c.stores, c.dot);
  };
  // Quantising is a long chain of steps, so two registers go through it together.
  Dim in_pairs = tile.dtype == DType::I32 && tile.vectors % 2 == 0 ? 1 : 0;
  if (!is_multiple(c.n.size(), 2L * tile.lanes)) {
    in_pairs *= less_equal(first_column + tile.columns(), c.n.size());
  }
  loops.when(in_pairs, [&] { finish_in(2 * tile.lanes); }, [&] { finish_in(tile.lanes); });
}

}  // namespace lissom::schedule::cpu
