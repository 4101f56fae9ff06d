// 3x3 convolutions of bytes by Winograd's F(2x2), for CPUs that multiply them as i16 anyway. With
// the filters' transform doubled, every step is in integers: both transforms fit an i16, and the
// results are exactly four times the sums.
#include <algorithm>
#include <array>
#include <bit>

#include "schedule/cpu/hooks.h"
#include "schedule/cpu/narrow/panels.h"
#include "schedule/cpu/narrow/staging.h"
#include "schedule/cpu/narrow/templates.h"
#include "schedule/cpu/sliding.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Scope;

// Along one side of a patch.
constexpr int kResults = 2;
constexpr int kTaps = 3;
constexpr int kSide = 4;
constexpr int kPoints = kSide * kSide;

// With fewer, the transforms or the larger weights cost what the products save.
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kFewestPatches = 36;
constexpr int64_t kMostChannels = INT32_MAX / (4 * kTaps * kTaps * UINT8_MAX * -INT8_MIN);

// Applies a transform of lines to the rows of a square, and then to its columns.
template <class T, size_t N, class Transform>
auto both_ways(const std::array<std::array<T, N>, N>& square, const Transform& transform) {
  using Line = decltype(transform(square[0]));
  std::array<Line, N> rows;
  std::ranges::transform(square, rows.begin(), transform);
  std::array<Line, std::tuple_size_v<Line>> result;
  for (size_t x = 0; x < result.size(); ++x) {
    std::array<T, N> column;
    for (size_t y = 0; y < N; ++y) column[y] = rows[y][x];
    const Line line = transform(column);
    for (size_t y = 0; y < result.size(); ++y) result[y][x] = line[y];
  }
  return result;
}

// From i8 [panel, tap, plane] to i16 [panel, point, plane].
Tensor transform_filters(const Tensor& windows, int64_t plane) {
  const int64_t panels = windows.count() / (plane * kTaps * kTaps);
  Tensor result(DType::I16, {panels * kPoints * plane});
  const auto* from = reinterpret_cast<const int8_t*>(windows.data());
  auto* to = reinterpret_cast<int16_t*>(result.mutable_data());
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (int64_t i = 0; i < plane; ++i) {
      std::array<std::array<int, kTaps>, kTaps> window{};
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        window[tap / kTaps][tap % kTaps] = int{from[(panel * kTaps * kTaps + tap) * plane + i]};
      }
      const auto points = both_ways(window, [](const std::array<int, kTaps>& g) {
        return std::array{2 * g[0], g[0] + g[1] + g[2], g[0] - g[1] + g[2], 2 * g[2]};
      });
      for (int point = 0; point < kPoints; ++point) {
        to[(panel * kPoints + point) * plane + i] =
            static_cast<int16_t>(points[point / kSide][point % kSide]);
      }
    }
  }
  return result;
}

class IntegerWinograd {
 public:
  IntegerWinograd(const Task& task, Convolution conv, Expr fill, const Problem& problem,
                  const Multiplier& by)
      : conv_(std::move(conv)),
        fill_(std::move(fill)),
        by_(by),
        shares_(choose_shares(task.target, by, problem, likely(task, conv_.c.batch))),
        counts_(patch_counts(conv_, kResults)),
        depth_(divide_up(conv_.channel.extent().value(), by.step) * by.step),
        panels_(divide_up(conv_.c.n.size().value(), by.tile.columns())),
        row_stride_(stride_of_rows(by, kPoints * depth_)),
        loops_(task, "winograd_int8") {}

  Scheduled write() && {
    const int rows = by_.tile.rows;
    const Dim tiles = ceil_div(product(counts_), rows);
    const Dim blocks = ceil_div(tiles, shares_.tiles_in_block);
    const Dim groups = divide_up(panels_, shares_.panels_in_group);
    const Run panels(loops_, panels_, groups, loops_.grid_index("group", groups));
    const Run block(loops_, tiles, blocks, loops_.grid_index("block", blocks));
    const Dim batch = loops_.grid_index("batch", conv_.c.batch.size());
    conv_.c.batch.bind(batch, batch_);
    filters_ = pack_filters();
    inputs_ = loops_.allocate("inputs", DType::I16, {shares_.tiles_in_block * rows * row_stride_},
                              Scope::Shared);
    if (fill_) fill_ = loops_.let("fill", cast(Evaluator(loops_, {}).value(fill_), DType::I16));

    const Dim first = block.first * rows;
    loops_.when(equal(follows_sibling(loops_), 0), [&] {
      loops_.loop(
          "patch", min(block.count * rows, product(counts_) - first),
          [&](const Dim& patch) { transform_inputs(locate(first + patch), patch * row_stride_); });
    });
    loops_.loop("panel", panels.count, [&](const Dim& step) {
      const Dim panel = loops_.bind_index("number", panels.first + step, panels_);
      loops_.loop("tile", block.count, [&](const Dim& tile) {
        const Dim count = min(product(counts_) - first - tile * rows, rows);
        const Buffer products = multiply_points(tile, count, batch * panels_ + panel);
        loops_.loop("patch", count, [&](const Dim& row) {
          finish_patch(locate(first + tile * rows + row), products, row,
                       panel * by_.tile.columns());
        });
      });
    });
    return std::move(loops_).finish();
  }

 private:
  struct Patch {
    Bindings image;  // With the batch.
    std::array<Dim, 2> corner;
  };

  Patch locate(const Dim& number) {
    Shape at = delinearize(loops_.bind_index("patch", number, product(counts_)), counts_);
    for (size_t i = 0; i < at.size(); ++i) at[i] = loops_.bind_index("at", at[i], counts_[i]);
    Patch patch = {batch_, {at[1] * kResults, at[2] * kResults}};
    conv_.images.bind(at[0], patch.image);
    return patch;
  }

  Buffer pack_filters() {
    const int64_t channels = conv_.channel.extent().value();
    const int64_t width = by_.tile.columns();
    const int64_t size = depth_ * width * kTaps * kTaps;
    const Packing packing = interleaved_packing(by_, panels_, size);
    const auto padded = [&](int64_t k) {
      return packing.k_place(k / channels * depth_ + k % channels);
    };
    const Tensor windows =
        pack_weights(loops_.task(), conv_.c, {packing.batch_stride, padded, packing.n_place});
    return loops_.add_constant("filters", transform_filters(windows, depth_ * width));
  }

  Expr read(const Patch& patch, int y, int x, const Dim& channel, int lanes) {
    Bindings at = patch.image;
    at[conv_.channel] = channel;
    Dim exists = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const Dim place = at[conv_.padded[axis]] = patch.corner[axis] + (axis == 0 ? y : x);
      exists *= less(place, conv_.padded[axis].extent());
    }
    exists *= substitute(conv_.input.condition, at);
    const Expr codes = cast(kernel::load(loops_.flat(conv_.input.buffer),
                                         {substitute(conv_.input.offset, at)}, lanes, exists),
                            DType::I16);
    return loops_.let("x", fill_ ? select(exists, codes, fill_) : codes);
  }

  void transform_inputs(const Patch& patch, const Dim& start) {
    const int64_t channels = conv_.channel.extent().value();
    const auto lanes = static_cast<int>(
        std::bit_floor<uint64_t>(std::min<int64_t>(channels, 2L * by_.tile.lanes)));
    loops_.loop("vector", divide_up(channels, lanes), [&](const Dim& vector) {
      const Dim channel = min(vector * lanes, channels - lanes);  // The last may overlap.
      std::array<std::array<Expr, kSide>, kSide> pixels;
      for (int i = 0; i < kPoints; ++i)
        pixels[i / kSide][i % kSide] = read(patch, i / kSide, i % kSide, channel, lanes);
      const auto points = both_ways(pixels, [&](const std::array<Expr, kSide>& d) {
        return named(std::array{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]});
      });
      for (int i = 0; i < kPoints; ++i) {
        loops_.store(inputs_, {start + i * depth_ + channel}, points[i / kSide][i % kSide]);
      }
    });
  }

  // As [row, point * columns + column]. The panel is counted through the whole batch.
  Buffer multiply_points(const Dim& tile, const Dim& rows, const Dim& panel) {
    const int columns = by_.tile.columns();
    const int64_t steps = depth_ / by_.step;
    Buffer products =
        loops_.allocate("products", DType::I32, {by_.tile.rows, kPoints * columns}, Scope::Local);
    loops_.loop("point", kPoints, [&](const Dim& point) {
      TileFactors factors = {.rows = inputs_,
                             .first_row = tile * by_.tile.rows * row_stride_ + point * depth_,
                             .row_stride = row_stride_,
                             .panel = filters_,
                             .panel_start = (panel * kPoints + point) * depth_ * columns,
                             .steps = steps};
      factors.each_turn = [&](const Dim& done, int count) {
        fetch_next_panel(loops_, by_, shares_, filters_, (panel + 1) * kPoints * depth_ * columns,
                         (tile * kPoints + point) * steps + done, count);
      };
      multiply(loops_, by_, factors, rows, products, point * columns);
    });
    return products;
  }

  void finish_patch(const Patch& patch, const Buffer& products, const Dim& row,
                    const Dim& first_column) {
    const Tile& tile = by_.tile;
    const Buffer sums =
        loops_.allocate("sums", DType::I32, {kResults, kResults, tile.columns()}, Scope::Local);
    loops_.loop("vector", tile.vectors, [&](const Dim& vector) {
      std::array<std::array<Expr, kSide>, kSide> points;
      for (int i = 0; i < kPoints; ++i) {
        points[i / kSide][i % kSide] =
            kernel::load(products, {row, i * tile.columns() + vector * tile.lanes}, tile.lanes);
      }
      const auto fourfold = both_ways(points, [&](const std::array<Expr, kSide>& m) {
        return named(std::array{m[0] + m[1] + m[2], m[1] - m[2] - m[3]});
      });
      for (int i = 0; i < kResults * kResults; ++i) {
        const Expr sum = apply(Function::ShiftRight, {fourfold[i / kResults][i % kResults],
                                                      kernel::integer({DType::I32}, 2)});
        loops_.store(sums, {i / kResults, i % kResults, vector * tile.lanes}, sum);
      }
    });
    const auto count = [&](int axis) {
      return min(conv_.pixel[axis].extent() - patch.corner[axis], kResults);
    };
    loops_.loop("y", count(0), [&](const Dim& y) {
      const auto locate_pixel = [&](const Dim& x) {
        Bindings at = patch.image;
        for (int axis = 0; axis < 2; ++axis) {
          const Dim& pixel = conv_.pixel[axis];
          at[pixel] =
              loops_.bind_index("pixel", patch.corner[axis] + (axis == 0 ? y : x), pixel.extent());
        }
        return at;
      };
      finish_sums(loops_, conv_.c, tile, count(1), first_column, locate_pixel,
                  [&](const Dim& x, const Dim& column, int lanes) {
                    return kernel::load(sums, {y, x, column}, lanes);
                  });
    });
  }

  template <size_t N>
  std::array<Expr, N> named(std::array<Expr, N> values) {
    for (Expr& value : values) value = loops_.let("t", value);
    return values;
  }

  Convolution conv_;
  Expr fill_;
  Multiplier by_;
  Shares shares_;
  Shape counts_;
  int64_t depth_;  // The channels, up to a whole step.
  int64_t panels_;
  Dim row_stride_;
  Loops loops_;
  Bindings batch_;
  Buffer inputs_;
  Buffer filters_;
};

}  // namespace

std::optional<Scheduled> narrow_winograd(const Task& task) {
  const std::optional<Contraction> c =
      task.target.has_vnni() ? std::nullopt : find_contraction(task.block());
  if (!c || c->dot.type().dtype != DType::I32) return std::nullopt;
  const std::optional<FilledAccess> a = as_filled_access(c->a);
  const std::optional<Access> b = as_access(c->b);
  std::optional<Convolution> conv = a ? as_convolution(*c, a) : std::nullopt;
  if (!conv || !b || b->buffer->dtype != DType::I8 || c->n.size() == 0 || !can_pack(task, *c))
    return std::nullopt;
  const int64_t channels = conv->channel.extent().value();
  const int64_t patches = task.estimate(product(patch_counts(*conv, kResults)));
  if (channels < kFewestChannels || channels > kMostChannels || patches < kFewestPatches)
    return std::nullopt;
  const Problem problem = {a->buffer->dtype,   DType::I8,          patches,
                           likely(task, c->n), kPoints * channels, true};
  std::optional<Multiplier> by = choose_multiplier(task.target, problem);
  if (!by) return std::nullopt;
  by->panel_type = DType::I16;
  return IntegerWinograd(task, *std::move(conv), a->fill, problem, *by).write();
}

}  // namespace lissom::schedule::cpu
