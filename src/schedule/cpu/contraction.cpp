// Matmuls and convolutions. The second factor is cut into panels as wide as the register tile. The
// first is read where it lies, one scalar at a time, so a convolution needs no copy of its windows.
// A tile sums over all of k at once, and goes straight on to its epilogue.
#include <algorithm>
#include <bit>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/strips.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"
#include "schedule/cpu/vectors.h"
#include "schedule/pack.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Scope;

// Lines of this many pixels have few tiles that touch the padding.
constexpr int64_t kLongLine = 40;
constexpr int64_t kPage = 1024;  // In f32 elements.
constexpr int64_t kManyTiles = 8;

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
        loops_(task, c_.k.indices.size() > 1 ? "conv" : "matmul") {}

  Scheduled write() && {
    const Dim tiles = ceil_div(c_.m.size(), tile_.rows);
    const Dim bands = ceil_div(tiles, plan_.tiles_in_band);
    const Dim groups = ceil_div(panels_, plan_.panels_in_group);
    const Dim parts = plan_.tiles_in_task == plan_.tiles_in_band
                          ? 1
                          : ceil_div(ceil_div(tiles, max(bands, 1)), plan_.tiles_in_task);
    const Dim part = loops_.grid_index("part", parts);
    const Dim group = loops_.grid_index("group", groups);
    const Shape outer = delinearize(loops_.grid_index("band", c_.batch.size() * bands),
                                    Shape{c_.batch.size(), bands});
    const Dim batch = loops_.bind_index("batch", outer[0], c_.batch.size());
    c_.batch.bind(batch, batch_);
    const Run band(loops_, tiles, bands, outer[1]);
    const Run run = parts == 1 ? Run(0, band.count) : Run(loops_, band.count, parts, part);

    const Dim first_panel = group * plan_.panels_in_group;
    const Dim panel_count = is_multiple(panels_, plan_.panels_in_group)
                                ? plan_.panels_in_group
                                : min(panels_ - first_panel, plan_.panels_in_group);
    b_ = is_packed_ ? pack_constant() : pack_panel(first_panel);
    if (has_rows_of_halves()) {
      const Dim length = c_.k.size() + kCacheLine;
      widened_ = loops_.allocate("widened", tile_.dtype, {tile_.rows, length}, Scope::Shared);
    }
    const Dim starts_over = equal(group + 1, groups) * less(outer[1] + 1, bands);
    const Ahead ahead =
        plan_fetch(batch * panels_ + (1 - starts_over) * (first_panel + panel_count), band.count);
    loops_.loop("tile", run.count, [&](const Dim& tile) {
      const Rows rows = locate((band.first + run.first + tile) * tile_.rows);
      loops_.loop("panel", panel_count, [&](const Dim& panel) {
        Pass pass = {
            .first_column = (first_panel + panel) * tile_.columns(),
            .start = is_packed_ ? (batch * panels_ + first_panel + panel) * panel_size_ : 0,
            .panel = panel,
            .ahead = ahead};
        pass.ahead.start += ((run.first + tile) * panel_count + panel) * ahead.share;
        write_tile(rows, pass);
      });
    });
    return std::move(loops_).finish();
  }

 private:
  // The rows of one tile. Each Access is the first factor of a row, as a function of k alone.
  struct Rows {
    Dim first;
    // Whether they are neighbours along the last axis of m, and no window touches the padding.
    Dim are_inside = 0;
    std::vector<Access> inside;    // For that case.
    std::vector<Access> anywhere;  // Left empty if that case is the usual one.
  };

  // The part of `b_` that a pass fetches for later ones.
  struct Ahead {
    Dim start;
    Dim share;
    Dim tiles;                 // That divide a group between them.
    int64_t fewest_tiles = 0;  // That the code is ready for; 0 if it fetches nothing.
  };

  // One tile's pass over one panel.
  struct Pass {
    Dim first_column;
    Dim start;  // Of the panel in `b_`.
    Dim panel;  // In its group.
    Ahead ahead;
  };

  // A band's first tile reads all of a group in a fraction of the time that fetching it takes, so
  // by then only that fraction may be left.
  Ahead plan_fetch(const Dim& next_panel, const Dim& tiles) {
    if (plan_.fetching_tiles == 0) return {};
    const Dim share = loops_.bind("share", ceil_div(panel_size_, max(tiles, 1)));
    const Dim start = next_panel * panel_size_ - plan_.panels_in_group * share + kPage;
    return {loops_.bind("ahead", start), share, loops_.bind("tiles", max(tiles, 1)),
            plan_.fetching_tiles};
  }

  bool shares_strips() const {
    return is_packed_ && loops_.task().is_decoder && c_.batch.indices.empty() &&
           c_.k.indices.size() == 1 && tile_.dtype == DType::F32;
  }

  // Where a step's vector lies in `b_`.
  Dim place_in(const Pass& pass, int vector, const Dim& k) const {
    if (!shares_strips()) return pass.start + k * tile_.columns() + vector * tile_.lanes;
    const Dim column = pass.first_column + vector * tile_.lanes;
    return (column / kStrip * c_.k.size() + k) * kStrip + column % kStrip;
  }

  Buffer pack_constant() {
    if (shares_strips()) return loops_.add_constant("strips", pack_strips(loops_.task(), c_));
    const Packing packing = panel_packing(c_, tile_.columns());
    return loops_.add_constant("panels", pack_weights(loops_.task(), c_, packing));
  }

  Buffer pack_panel(const Dim& panel) {
    Buffer packed = loops_.allocate("panel", tile_.dtype, {panel_size_}, Scope::Shared);
    const auto pack_line = [&](const Dim& k) {
      loops_.loop("vector", tile_.vectors, [&](const Dim& vector) {
        const Dim column = vector * tile_.lanes;
        Bindings at = batch_;
        c_.k.bind(k, at);
        Evaluator b(loops_, vector_along(c_.n, panel * tile_.columns() + column, tile_.lanes, at));
        loops_.store(packed, {k * tile_.columns() + column},
                     kernel::cast(b.value(c_.b), tile_.dtype));
      });
    };
    loops_.when(1 - follows_sibling(loops_), [&] { loops_.loop("k", c_.k.size(), pack_line); });
    return packed;
  }

  // Gives the batch's axes, and a symbol for each axis of m.
  Bindings bind_position(const Dim& row) {
    Bindings at = batch_;
    c_.m.bind(loops_.bind_index("row", row, c_.m.size()), at);
    for (const Dim& index : c_.m.indices) {
      at[index] = loops_.bind_index("at", at[index], index.extent());
    }
    return at;
  }

  // Whether a tile's rows differ in the last axis of m alone, in terms of its first row.
  Dim is_in_one_line() const {
    const Dim& pixel = c_.m.indices.back();
    return less_equal(pixel + tile_.rows, pixel.extent());
  }

  Rows locate(const Dim& first_row) {
    Rows rows = {first_row};
    const bool has_long_lines = c_.k.indices.size() > 1 && !c_.m.indices.empty() &&
                                loops_.task().estimate(c_.m.extents().back()) >= kLongLine;
    const std::optional<Dim> inside =
        has_long_lines ? throughout(a_.condition, c_.k, c_.m.indices.back(), tile_.rows)
                       : std::nullopt;
    if (!inside) {
      rows.anywhere = locate_anywhere(first_row);
      return rows;
    }
    Bindings at = bind_position(first_row);
    const Dim& pixel = c_.m.indices.back();
    rows.are_inside = loops_.bind("inside", substitute(*inside * is_in_one_line(), at));
    for (int row = 0; row < tile_.rows; ++row, at[pixel] += 1) {
      rows.inside.push_back({.offset = substitute(a_.offset, at), .condition = 1});
    }
    return rows;
  }

  // Rows past the end repeat the last one.
  std::vector<Access> locate_anywhere(const Dim& first_row) {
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
      const Dim number =
          plan_.has_exact_rows ? first_row + row : min(first_row + row, c_.m.size() - 1);
      c_.m.bind(loops_.bind_index("row", number, c_.m.size()), at);
      rows[row].offset = rewrite_atoms(recombine(substitute(a_.offset, at)), compute_here);
      rows[row].condition = rewrite_atoms(substitute(a_.condition, at), compute_here);
    }
    return rows;
  }

  void write_tile(const Rows& rows, const Pass& pass) {
    // Passing through memory lets one small loop be the epilogue of all the registers.
    const Buffer spilled =
        loops_.allocate("spilled", tile_.dtype, {tile_.rows, tile_.columns()}, Scope::Local);
    const Dim rows_left = c_.m.size() - rows.first;
    const Results results = results_in(spilled, rows.first, pass.first_column);
    if (is_large(c_.n)) prefetch_operands(loops_, results, c_.stores);

    const auto anywhere = [&] {
      const auto found = rows.anywhere.empty() ? locate_anywhere(rows.first) : rows.anywhere;
      with_height(rows_left, plan_.short_rows, tile_.rows, [&](int height) {
        const auto with = [&](int64_t fewest_tiles) {
          Pass paced = pass;
          paced.ahead.fewest_tiles = fewest_tiles;
          multiply(tile_.with_rows(height), found, 1, paced, spilled);
        };
        loops_.when(
            height == tile_.rows ? has_many_tiles(pass.ahead) : 0, [&] { with(kManyTiles); },
            [&] { with(plan_.fetching_tiles); });
      });
    };
    loops_.when(
        rows.are_inside, [&] { multiply(tile_, rows.inside, contiguous_axes(), pass, spilled); },
        anywhere);
    if (!stores_along_rows()) return finish(loops_, results, c_.stores, c_.dot);
    const Bindings first = bind_position(rows.first);
    loops_.when(
        substitute(is_in_one_line(), first),
        [&] { finish_by_column(first, pass.first_column, spilled); },
        [&] { finish(loops_, results, c_.stores, c_.dot); });
  }

  Results results_in(const Buffer& spilled, const Dim& first_row, const Dim& first_column) {
    const auto locate_row = [this, first_row](const Dim& row) {
      Bindings at = batch_;
      c_.m.bind(loops_.bind_index("m", first_row + row, c_.m.size()), at);
      return at;
    };
    const auto read = [this, spilled](const Dim& row, const Dim& column) {
      return kernel::load(spilled, {row, column}, tile_.lanes);
    };
    const Dim rows = min(c_.m.size() - first_row, tile_.rows);
    return {rows, c_.n, first_column, tile_.vectors, tile_.lanes, locate_row, read};
  }

  // Whether the result is contiguous along m rather than n, as one with the channels first is.
  bool stores_along_rows() const {
    if (c_.m.indices.empty() || c_.stores.size() != 1) return false;
    const Dim offset = kernel::offset_in(c_.stores[0].buffer, c_.stores[0].indices);
    return !c_.n.indices.empty() && stride_of(offset, c_.m.indices.back()) == 1;
  }

  void finish_by_column(Bindings at, const Dim& first_column, const Buffer& spilled) {
    const Lanes lanes(static_cast<int>(std::bit_ceil<unsigned>(tile_.rows)), tile_.rows);
    at[c_.m.indices.back()] += lanes.index;
    loops_.loop("column", min(c_.n.size() - first_column, tile_.columns()), [&](const Dim& column) {
      std::vector<kernel::Expr> sums(lanes.width, kernel::constant({tile_.dtype}, 0));
      for (int row = 0; row < tile_.rows; ++row) sums[row] = kernel::load(spilled, {row, column});
      c_.n.bind(loops_.bind_index("n", first_column + column, c_.n.size()), at);
      Evaluator epilogue(loops_, {at, lanes});
      epilogue.provide(c_.dot, kernel::join_lanes(sums));
      epilogue.store(c_.stores[0]);
    });
  }

  // Code that is ready for few tiles would have many fetch each line several times.
  static Dim has_many_tiles(const Ahead& ahead) {
    if (ahead.fewest_tiles == 0 || 2 * ahead.fewest_tiles > kManyTiles) return 0;
    return less_equal(kManyTiles, ahead.tiles);
  }

  // Calls `body` for the least of `tallest` and the `shorter` heights that takes so many rows.
  void with_height(const Dim& rows, std::span<const int> shorter, int tallest,
                   const std::function<void(int)>& body) {
    if (shorter.empty()) return body(tallest);
    loops_.when(
        less(shorter[0], rows), [&] { body(tallest); },
        [&] { with_height(rows, shorter.subspan(1), shorter[0], body); });
  }

  // Whether a row of this length for each of m is too much for the cache.
  bool is_large(const Axes& row) const {
    const Task& task = loops_.task();
    const int64_t bytes = likely(task, c_.m) * likely(task, row) * size_of(tile_.dtype);
    return 2 * bytes >= task.target.cache_bytes;
  }

  // Whether the channels of one tap are followed at once by those of the next: 2 if so, else 1.
  int contiguous_axes() const {
    const Dim& channel = c_.k.indices.back();
    const Dim& tap = c_.k.indices[c_.k.indices.size() - 2];
    const bool is_one_run =
        stride_of(a_.offset, channel) == 1 && stride_of(a_.offset, tap) == channel.extent();
    return is_one_run ? 2 : 1;
  }

  bool has_rows_of_halves() const {
    return is_half(a_.buffer->dtype) && !c_.k.indices.empty() &&
           stride_of(a_.offset, c_.k.indices.back()) == 1 &&
           !depends_on(a_.condition, c_.k.indices.back());
  }

  // Converting a scalar would take longer than the multiplications that it feeds, so a tile's rows
  // are converted in vectors, once for all panels of the group.
  void widen(std::span<const Access> rows, Bindings tap, const Axes& inner, const Dim& first_k) {
    inner.bind(0, tap);
    for_each_vector(
        loops_, inner.size(), tile_.lanes, [&](const Dim& position, const Lanes& lanes) {
          const Dim k = substitute(position, {{lanes.index, 0}});
          for (int row = 0; row < std::ssize(rows); ++row) {
            const kernel::Expr halves = kernel::load(
                loops_.flat(a_.buffer), {recombine(substitute(rows[row].offset, tap)) + k},
                lanes.width, substitute(rows[row].condition, tap), lanes.count);
            loops_.store(widened_, {row, first_k + k}, kernel::cast(halves, tile_.dtype), 1,
                         lanes.count);
          }
        });
  }

  // Weights come from main memory, and would stall the first tile that meets them. Fetching them
  // evenly over all tiles hides that, however many there turn out to be.
  void fetch_ahead(const Ahead& ahead, int64_t steps, const Dim& turns_done) {
    if (ahead.fewest_tiles == 0) return;
    const int64_t elements = steps * tile_.columns();
    prefetch(loops_, b_, ahead.start + turns_done * ceil_div(elements, ahead.tiles),
             divide_up(elements, ahead.fewest_tiles));
  }

  // The innermost loop runs through the last `inner_axes` of k as one.
  void multiply(const Tile& tile, const std::vector<Access>& rows, int64_t inner_axes,
                const Pass& pass, const Buffer& result) {
    const auto split = c_.k.indices.end() - std::min(inner_axes, std::ssize(c_.k.indices));
    const Axes taps = {{c_.k.indices.begin(), split}};
    const Axes inner = {{split, c_.k.indices.end()}};
    const Dim depth = inner.size();
    const int64_t steps = Sums::steps_per_turn(depth);
    Sums sums(loops_, tile, depth);
    loop_over(loops_, taps, [&](const Bindings& tap) {
      const Dim first_k = linearize(substitute(taps.indices, tap), taps.extents()) * depth;
      if (widened_) {
        loops_.when(equal(pass.panel, 0),
                    [&] { widen(std::span(rows).first(tile.rows), tap, inner, first_k); });
      }
      const auto a = [&](int row, const Dim& k) {
        if (widened_) return kernel::load(widened_, {row, first_k + k});
        Bindings at = tap;
        inner.bind(k, at);
        return kernel::load(loops_.flat(a_.buffer), {recombine(substitute(rows[row].offset, at))},
                            1, substitute(rows[row].condition, at));
      };
      const auto b = [&](int vector, const Dim& k) {
        return read_panel(loops_, tile, b_, place_in(pass, vector, first_k + k), c_.k.size());
      };
      const auto fetch = [&](const Dim& turn) {
        Bindings at = tap;
        inner.bind(0, at);
        fetch_next_rows(substitute(rows[0].offset, at), pass, inner, turn);
        fetch_ahead(pass.ahead, steps, first_k / steps + turn);
      };
      sums.add({a, b, fetch});
    });
    sums.store(result, [](int row) { return Shape{row, 0}; });
  }

  // Reading several rows of one page in turn hides from the processor that they are a stream.
  void fetch_next_rows(const Dim& start, const Pass& pass, const Axes& inner, const Dim& turn) {
    if (c_.m.indices.empty() || !inner.size().is_constant()) return;
    const int64_t stride =
        stride_of(a_.offset, c_.m.indices.back()).value_or(0).constant().value_or(0);
    const int64_t depth = inner.size().value();
    if (stride <= 0 || stride >= kPage || depth == 0 || !is_large(inner)) return;
    // Each turn takes a piece of one row, and the next turn the same piece of the next row.
    const int64_t rows = std::bit_ceil<unsigned>(tile_.rows);
    const int64_t turns = depth / Sums::steps_per_turn(depth);
    const int64_t piece = std::min(divide_up(rows * depth, turns * plan_.panels_in_group), depth);
    const Dim done = loops_.bind("turns", pass.panel * turns + turn);
    const Dim row = tile_.rows + loops_.bind("ahead", done % rows);
    prefetch(loops_, loops_.flat(a_.buffer),
             start + row * stride + loops_.bind("piece", done / rows) * piece, piece);
  }

  Contraction c_;
  Access a_;
  bool is_packed_;
  Blocking plan_;
  Tile tile_;
  Dim panels_;
  Dim panel_size_;
  Loops loops_;
  Bindings batch_;
  Buffer b_;
  Buffer widened_;  // The tile's rows, if they are of a half type.
};

}  // namespace

std::optional<Scheduled> contraction(const Task& task) {
  std::optional<Contraction> found = find_contraction(task.block());
  if (!found || !can_sum(found->dot.type().dtype)) return std::nullopt;
  std::optional<Access> a = as_access(found->a);
  if (!a) return std::nullopt;
  return ContractionWriter(task, *std::move(found), *std::move(a)).write();
}

}  // namespace lissom::schedule::cpu
