// Matmuls and convolutions. The second factor is cut into panels as wide as the register tile. The
// first is read where it lies, one scalar at a time, so a convolution needs no copy of its windows.
// A tile sums over all of k at once, and goes straight on to its epilogue.
#include <algorithm>

#include "schedule/cpu/hooks.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"
#include "schedule/pack.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Scope;

// A group of panels, and the next one on its way in, should fit the second-level cache.
constexpr int64_t kGroupBytes = 128 << 10;
// Enough tiles to pay for fetching a group, and enough tasks to keep 16 threads even.
constexpr int64_t kMostTiles = 48;
constexpr int64_t kLeastTiles = 8;
constexpr int64_t kWantedTasks = 48;

// A task multiplies a block of tiles by a group of panels.
struct Blocking {
  Tile tile;
  int short_rows = 0;  // If not 0, a last tile with no more rows than this has code of its own.
  int64_t panels_in_group = 1;
  int64_t tiles_in_block = kMostTiles;
  bool keeps_group = false;     // Whether neighbouring tasks share their group or else their block.
  int64_t tiles_per_fetch = 0;  // Over how many tiles to fetch the next group; 0 for not at all.
};

Blocking choose_blocking(const Task& task, const Contraction& c, bool is_packed) {
  const int64_t m = likely(task, c.m);
  const int64_t n = likely(task, c.n);
  Blocking plan = {choose_tile(task.target, n)};
  const Tile& tile = plan.tile;
  const int64_t tiles = divide_up(m, tile.rows);
  const int64_t panels = divide_up(n, tile.columns());
  const int64_t idle_rows = tiles * tile.rows - m;
  if (idle_rows * 64 > m) plan.short_rows = static_cast<int>(tile.rows - idle_rows);

  const int64_t panel_bytes = likely(task, c.k) * tile.columns() * size_of(DType::F32);
  int64_t groups = panels;
  if (is_packed) groups = divide_up(panels, std::max<int64_t>(kGroupBytes / panel_bytes, 1));
  const int64_t wanted = divide_up(kWantedTasks, likely(task, c.batch));
  // Few tiles of many panels are split by panel first, so that each weight goes to one thread.
  plan.keeps_group = n > m;
  const int64_t most_blocks = divide_up(tiles, plan.keeps_group ? kMostTiles : kLeastTiles);
  groups = std::min(std::max(groups, divide_up(wanted, most_blocks)), panels);
  plan.panels_in_group = is_packed ? panels / groups : 1;
  groups = divide_up(panels, plan.panels_in_group);
  plan.tiles_in_block =
      std::clamp(divide_up(tiles, divide_up(wanted, groups)), kLeastTiles, kMostTiles);
  if (groups >= wanted) plan.tiles_in_block = kMostTiles;
  if (is_packed && groups > 1 && tiles > 2) {
    plan.tiles_per_fetch = plan.keeps_group ? tiles : std::min(tiles, plan.tiles_in_block);
  }
  return plan;
}

class ContractionWriter {
 public:
  ContractionWriter(const Task& task, Contraction contraction, Access a)
      : c_(std::move(contraction)),
        a_(std::move(a)),
        is_packed_(can_pack(task, c_)),
        plan_(choose_blocking(task, c_, is_packed_)),
        tile_(plan_.tile),
        panels_(ceil_div(c_.n.size(), tile_.columns())),
        panel_size_(c_.k.size() * tile_.columns()),
        taps_(c_.k),
        channel_(take_last(taps_)),
        loops_(task, c_.k.indices.size() > 1 ? "conv" : "matmul") {}

  Scheduled write() && {
    const Dim tiles = ceil_div(c_.m.size(), tile_.rows);
    const Dim blocks = ceil_div(tiles, plan_.tiles_in_block);
    const Dim groups = ceil_div(panels_, plan_.panels_in_group);
    Dim block = plan_.keeps_group ? loops_.grid_index("block", blocks) : 0;
    const Dim group = loops_.grid_index("group", groups);
    if (!plan_.keeps_group) block = loops_.grid_index("block", blocks);
    const Dim batch = loops_.grid_index("batch", c_.batch.size());
    c_.batch.bind(batch, batch_);

    const Dim first_panel = group * plan_.panels_in_group;
    const Dim panel_count = is_multiple(panels_, plan_.panels_in_group)
                                ? plan_.panels_in_group
                                : min(panels_ - first_panel, plan_.panels_in_group);
    b_ = is_packed_ ? pack_constant() : pack_panel(first_panel);
    const Dim next_group = batch * panels_ + (group + 1) % groups * plan_.panels_in_group;
    const Run run(loops_, tiles, blocks, block);
    loops_.loop("tile", run.count, [&](const Dim& tile) {
      const Dim first_row = (run.first + tile) * tile_.rows;
      const std::vector<Access> rows = locate_rows(first_row);
      loops_.loop("panel", panel_count, [&](const Dim& panel) {
        const Dim passes = (tile + (plan_.keeps_group ? run.first : 0)) * panel_count + panel;
        const Stream stream = {
            .start = is_packed_ ? (batch * panels_ + first_panel + panel) * panel_size_ : 0,
            .fetch_start = next_group * panel_size_,
            .passes_done = passes};
        write_tile(rows, first_row, (first_panel + panel) * tile_.columns(), stream);
      });
    });
    return std::move(loops_).finish();
  }

 private:
  // Where a tile finds its panel in `b_`, and what it fetches for the next task meanwhile.
  struct Stream {
    Dim start;
    Dim fetch_start;
    Dim passes_done;  // Over a panel, since fetching began.
  };

  Buffer pack_constant() {
    const Packing packing = panel_packing(c_, tile_.columns());
    return loops_.add_constant("panels", pack_weights(loops_.task(), c_, packing));
  }

  Buffer pack_panel(const Dim& panel) {
    Buffer packed = loops_.allocate("panel", DType::F32, {panel_size_}, Scope::Shared);
    loops_.loop("k", c_.k.size(), [&](const Dim& k) {
      loops_.loop("vector", tile_.vectors, [&](const Dim& vector) {
        const Dim column = vector * tile_.lanes;
        Bindings at = batch_;
        c_.k.bind(k, at);
        Evaluator b(loops_, vector_along(c_.n, panel * tile_.columns() + column, tile_.lanes, at));
        loops_.store(packed, {k * tile_.columns() + column},
                     kernel::cast(b.value(c_.b), DType::F32));
      });
    });
    return packed;
  }

  // The first factor for each row of a tile, as a function of k alone. Rows past the end repeat
  // the last one.
  std::vector<Access> locate_rows(const Dim& first_row) {
    Bindings computed;
    const auto compute_here = [&](const Dim& atom) -> std::optional<Dim> {
      const auto varies = [&](const Dim& index) { return depends_on(atom, index); };
      if (std::ranges::any_of(c_.k.indices, varies)) return std::nullopt;
      if (!computed.contains(atom)) computed[atom] = loops_.bind("place", atom);
      return computed[atom];
    };
    std::vector<Access> rows(tile_.rows, a_);
    for (int row = 0; row < tile_.rows; ++row) {
      Bindings at = batch_;
      c_.m.bind(loops_.bind_index("row", min(first_row + row, c_.m.size() - 1), c_.m.size()), at);
      rows[row].offset = rewrite_atoms(recombine(substitute(a_.offset, at)), compute_here);
      rows[row].condition = rewrite_atoms(substitute(a_.condition, at), compute_here);
    }
    return rows;
  }

  void write_tile(const std::vector<Access>& rows, const Dim& first_row, const Dim& first_column,
                  const Stream& stream) {
    // Passing through memory lets one small loop be the epilogue of all the registers.
    const Buffer spilled =
        loops_.allocate("spilled", DType::F32, {tile_.rows, tile_.columns()}, Scope::Local);
    const Dim rows_left = c_.m.size() - first_row;
    const bool is_all_short = prove_nonnegative(plan_.short_rows - c_.m.size());
    loops_.when(
        plan_.short_rows == 0 ? 0
        : is_all_short        ? 1
                              : less_equal(rows_left, plan_.short_rows),
        [&] { multiply(tile_.with_rows(plan_.short_rows), rows, stream, spilled); },
        [&] { multiply(tile_, rows, stream, spilled); });

    loops_.loop("row", min(rows_left, tile_.rows), [&](const Dim& row) {
      Bindings at = batch_;
      c_.m.bind(loops_.bind_index("m", first_row + row, c_.m.size()), at);
      loops_.unrolled("vector", tile_.vectors, [&](const Dim& vector) {
        const Dim column = vector * tile_.lanes;
        finish(loops_, vector_along(c_.n, first_column + column, tile_.lanes, at), c_.stores,
               c_.dot, kernel::load(spilled, {row, column}, tile_.lanes));
      });
    });
  }

  void multiply(const Tile& tile, const std::vector<Access>& rows, const Stream& stream,
                const Buffer& result) {
    const Dim channels = channel_.size();
    Sums sums(loops_, tile, channels);
    loop_over(loops_, taps_, [&](const Bindings& tap) {
      const Dim first_k = linearize(substitute(taps_.indices, tap), taps_.extents()) * channels;
      const auto a = [&](int row, const Dim& k) {
        Bindings at = tap;
        channel_.bind(k, at);
        return kernel::load(loops_.flat(a_.buffer), {substitute(rows[row].offset, at)}, 1,
                            substitute(rows[row].condition, at));
      };
      const auto b = [&](int vector, const Dim& k) {
        const Dim place = (first_k + k) * tile.columns() + vector * tile.lanes;
        return kernel::load(b_, {stream.start + place}, tile.lanes);
      };
      sums.add({a, b, [&](const Dim& turn) { fetch_ahead(stream, first_k, turn); }});
    });
    sums.store(result, [](int row) { return Shape{row, 0}; });
  }

  // Weights come from main memory, and would stall the first tile that meets them.
  void fetch_ahead(const Stream& stream, const Dim& first_k, const Dim& turn) {
    if (plan_.tiles_per_fetch == 0) return;
    const int steps = Sums::steps_per_turn(channel_.size());
    const int64_t pace = divide_up(int64_t{steps} * tile_.columns(), plan_.tiles_per_fetch);
    const Dim turns_done = (stream.passes_done * c_.k.size() + first_k) / steps + turn;
    prefetch(loops_, b_, stream.fetch_start + turns_done * pace, pace);
  }

  Contraction c_;
  Access a_;
  bool is_packed_;
  Blocking plan_;
  Tile tile_;
  Dim panels_;
  Dim panel_size_;
  Axes taps_;     // All axes of k but the last,
  Axes channel_;  // which is this.
  Loops loops_;
  Bindings batch_;
  Buffer b_;
};

}  // namespace

std::optional<Scheduled> contraction(const Task& task) {
  std::optional<Contraction> found = find_contraction(task.block());
  if (!found || found->dot.type().dtype != DType::F32) return std::nullopt;
  std::optional<Access> a = as_access(found->a);
  if (!a) return std::nullopt;
  return ContractionWriter(task, *std::move(found), *std::move(a)).write();
}

}  // namespace lissom::schedule::cpu
