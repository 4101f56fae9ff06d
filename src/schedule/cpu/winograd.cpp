// 3x3 convolutions by Winograd's method, with a half to a quarter of the multiplications.
//
// The result is cut into square patches. A task transforms the inputs of some patches, multiplies
// them by transformed filters (one small matmul for each point of the transform), and transforms
// the products back. An infinite or NaN input makes NaNs in the whole of each patch that reads it.
#include <algorithm>

#include "base/str.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/sliding.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"
#include "schedule/cpu/winograd_transforms.h"
#include "schedule/pack.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Scope;
using Matrix = WinogradTransforms::Matrix;

// How far along its line of patches the input is fetched.
constexpr int64_t kPatchesAhead = 2;

std::optional<Convolution> find_convolution(const Task& task) {
  const std::optional<Contraction> c = find_contraction(task.block());
  if (!c) return std::nullopt;
  const DType dtype = c->b.type().dtype;
  const bool suits_tiles = dtype == DType::BF16 && task.target.has_amx();
  if (compute_type(dtype) != DType::F32 || suits_tiles) return std::nullopt;
  std::optional<Convolution> conv = as_convolution(*c, as_access(c->a));
  if (!conv || conv->input.buffer->dtype != c->a.type().dtype || !can_pack(task, *c))
    return std::nullopt;
  return conv;
}

Tensor widened(const Tensor& weights) {
  if (weights.dtype() == DType::F32) return weights;
  Tensor wide(DType::F32, weights.shape());
  const auto* halves = reinterpret_cast<const uint16_t*>(weights.data());
  std::transform(halves, halves + weights.count(), reinterpret_cast<float*>(wide.mutable_data()),
                 weights.dtype() == DType::F16 ? f16_to_float : bf16_to_float);
  return wide;
}

// A task has a block of tiles, whose rows are patches, and one panel of filters. A thread that goes
// on to the block's next panel keeps the transformed inputs.
struct Plan {
  int outputs;  // Along each side of a patch.
  Tile tile;
  int64_t tiles_in_block;
};

// The work of all threads, in cycles, counting that of idle ones.
double estimate_cycles(const Task& task, const Convolution& conv, const Plan& plan) {
  constexpr double kCyclesPerTransformedVector = 4;
  constexpr double kCacheBytesPerCycle = 24;
  constexpr double kMemoryBytesPerCycle = 5;
  constexpr double kCyclesPerTile = 16;
  constexpr double kCostOfBestTile = 1.25;  // For each cycle that it takes.
  constexpr double kRoomyShare = 0.45;      // Of the cache.
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Tile& tile = plan.tile;
  const int64_t patches = task.estimate(product(patch_counts(conv, plan.outputs)));
  const int64_t all_tiles = std::max<int64_t>(divide_up(patches, tile.rows), 1);
  const int64_t panels = divide_up(likely(task, conv.c.n), tile.columns());
  const int64_t blocks = divide_up(all_tiles, plan.tiles_in_block);
  const double rows = real(all_tiles * tile.rows) / real(blocks);
  const double channels = real(conv.channel.extent().value());
  const double points =
      real(plan.outputs + kWinogradWindow - 1) * (plan.outputs + kWinogradWindow - 1);

  const double panel_bytes = points * channels * tile.columns() * sizeof(float);
  const double own_bytes = points * (channels + tile.columns()) * rows * sizeof(float);
  // The filters stream through the cache, and push out the task's own data unless there is room.
  const double crowding = (own_bytes + std::min(panel_bytes, own_bytes)) / task.target.cache_bytes;
  const double lost_share = std::clamp(2 * (crowding - kRoomyShare), 0.0, 1.0);
  const double moved = panel_bytes + 2 * own_bytes * lost_share;
  const double per_vector = rows * points * kCyclesPerTransformedVector;
  const double one_task =
      rows / tile.rows * points * (channels * step_cost(tile) / kCostOfBestTile + kCyclesPerTile) +
      per_vector * tile.vectors + moved / kCacheBytesPerCycle;
  const auto on = [&](int64_t threads) {
    const int64_t tasks = divide_up(blocks * panels * likely(task, conv.c.batch), threads);
    const double inputs = real(divide_up(tasks, panels)) * per_vector * channels / tile.lanes;
    return real(threads) * (real(tasks) * one_task + inputs);
  };
  // Processors with the widest vectors tend to have many cores.
  const double many = task.target.vector_bytes > 32 ? 0.3 : 0.1;
  const double computing = (1 - many) * on(2) + many * on(kManyThreads);
  const double fetching =
      real(panels * likely(task, conv.c.batch)) * panel_bytes / kMemoryBytesPerCycle;
  // Prefetching overlaps most of the two.
  return std::max(computing, fetching) + std::min(computing, fetching) / 4;
}

// Gives nothing if the direct method is about as fast.
std::optional<Plan> choose_plan(const Task& task, const Convolution& conv) {
  constexpr int64_t kMostTilesInBlock = 16;
  const Contraction& c = conv.c;
  const Tile direct = choose_tile(task.target, likely(task, c.n));
  if (!is_multiple(conv.channel.extent(), direct.lanes) || c.k.size() == 0) return std::nullopt;
  const int64_t direct_steps = likely(task, c.batch) * divide_up(likely(task, c.m), direct.rows) *
                               divide_up(likely(task, c.n), direct.columns()) * likely(task, c.k);
  double least = static_cast<double>(direct_steps) * step_cycles(direct);
  std::optional<Plan> best;
  for (const int outputs : {2, 4}) {
    const int64_t patches = task.estimate(product(patch_counts(conv, outputs)));
    for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
      const Tile tile = fit_rows(tallest_tile(task.target, vectors), patches);
      for (int64_t tiles = 1; tiles <= kMostTilesInBlock; ++tiles) {
        const Plan plan = {outputs, tile, tiles};
        if (const double cycles = estimate_cycles(task, conv, plan); cycles < least) {
          least = cycles;
          best = plan;
        }
      }
    }
  }

  return best;
}

class WinogradWriter {
 public:
  WinogradWriter(const Task& task, Convolution conv, const Plan& plan)
      : conv_(std::move(conv)),
        plan_(plan),
        tile_(plan.tile),
        transforms_(plan.outputs),
        side_(transforms_.points()),
        channels_(conv_.channel.extent().value()),
        panels_(divide_up(conv_.c.n.size().value(), tile_.columns())),
        patch_counts_(patch_counts(conv_, plan.outputs)),
        loops_(task, str("winograd{}", plan.outputs)) {}

  Scheduled write() && {
    const Dim all_patches = product(patch_counts_);
    const Dim all_tiles = ceil_div(all_patches, tile_.rows);
    const Dim blocks = ceil_div(all_tiles, plan_.tiles_in_block);
    const Dim panel = loops_.grid_index("panel", panels_);
    const Dim block = loops_.grid_index("block", blocks);
    const Dim batch = loops_.grid_index("batch", conv_.c.batch.size());
    conv_.c.batch.bind(batch, batch_);
    filters_ = pack_filters();
    inputs_ = allocate("inputs", channels_);
    products_ = allocate("products", tile_.columns());

    const Run tiles(loops_, all_tiles, blocks, block);

    const Dim first_patch = tiles.first * tile_.rows;
    const Dim patches =
        loops_.bind("patches", min(all_patches - first_patch, tiles.count * tile_.rows));
    loops_.when(1 - follows_sibling(loops_), [&] {
      // The rows that fill up the last tile repeat the last patch.
      loops_.loop("patch", tiles.count * tile_.rows, [&](const Dim& patch) {
        transform_input(patch, locate(first_patch + min(patch, patches - 1)));
      });
    });
    multiply(batch * panels_ + panel, tiles.count);
    loops_.loop("patch", patches, [&](const Dim& patch) {
      transform_output(patch, locate(first_patch + patch), panel * tile_.columns());
    });
    return std::move(loops_).finish();
  }

 private:
  struct Corner {
    Bindings image;
    Dim y, x;
  };

  Buffer pack_filters() {
    const int64_t width = tile_.columns();
    const Tensor windows =
        widened(pack_weights(loops_.task(), conv_.c, panel_packing(conv_.c, width)));
    const int64_t count = conv_.c.batch.size().value() * panels_;
    return loops_.add_constant("filters",
                               transforms_.transform_filters(windows, count, channels_ * width));
  }

  // A row for each patch, of `width` elements for each point. The extra cache line keeps the rows
  // of a tile out of each other's cache sets.
  Buffer allocate(std::string_view name, int64_t width) {
    const Shape shape = {plan_.tiles_in_block * tile_.rows, side_ * side_ * width + kCacheLine};
    return loops_.allocate(name, DType::F32, shape, Scope::Shared);
  }

  Corner locate(const Dim& patch) {
    const Shape at =
        delinearize(loops_.bind_index("number", patch, product(patch_counts_)), patch_counts_);
    Corner corner = {batch_, loops_.bind("y", at[1]) * plan_.outputs,
                     loops_.bind("x", at[2]) * plan_.outputs};
    conv_.images.bind(loops_.bind_index("image", at[0], patch_counts_[0]), corner.image);
    return corner;
  }

  // Reads a vector for each column of the matrix, and then writes one for each row.
  void transform(const Matrix& matrix, const std::function<Expr(int)>& read, const Buffer& to,
                 const std::function<Shape(int)>& place) {
    std::vector<Expr> vectors(side_);
    for (int i = 0; i < side_; ++i) vectors[i] = loops_.let("vector", read(i));
    for (size_t i = 0; i < matrix.size(); ++i) {
      const std::vector<double>& row = matrix[i];
      // Starting from a coefficient of 1 saves a multiplication.
      const auto unit = std::ranges::find(row, 1.0) - row.begin();
      Expr sum = unit < side_ ? vectors[unit] : Expr();
      for (int j = 0; j < side_; ++j) {
        if (j == unit || row[j] == 0) continue;
        const Expr factor = kernel::constant(tile_.vector_type(), row[j]);
        sum = sum ? fma(vectors[j], factor, sum) : vectors[j] * factor;
      }
      loops_.store(to, place(static_cast<int>(i)), sum);
    }
  }

  void transform_in_place(const Matrix& matrix, const Buffer& buffer,
                          const std::function<Shape(int)>& place) {
    transform(
        matrix, [&](int i) { return kernel::load(buffer, place(i), tile_.lanes); }, buffer, place);
  }

  void each_vector(const Dim& lines, int64_t width,
                   const std::function<void(const Dim& line, const Dim& first)>& body) {
    loops_.loop("line", lines, [&](const Dim& line) {
      loops_.loop("vector", width / tile_.lanes,
                  [&](const Dim& vector) { body(line, vector * tile_.lanes); });
    });
  }

  void transform_input(const Dim& patch, const Corner& corner) {
    const auto place = [&](const Dim& y, const Dim& x, const Dim& channel) {
      return Shape{patch, (y * side_ + x) * channels_ + channel};
    };
    each_vector(side_, channels_, [&](const Dim& y, const Dim& channel) {
      const auto read = [&](int x) {
        Bindings at = corner.image;
        at[conv_.channel] = channel;
        Dim guard = 1;
        for (const int axis : {0, 1}) {
          const Dim& padded = conv_.padded[axis];
          at[padded] = axis == 0 ? corner.y + y : corner.x + x;
          guard *= less(at[padded], padded.extent());
        }
        if (x >= side_ - plan_.outputs) {
          Bindings later = at;
          later[conv_.padded[1]] += kPatchesAhead * plan_.outputs;
          prefetch(loops_, loops_.flat(conv_.input.buffer), substitute(conv_.input.offset, later),
                   1);
        }
        return cast(
            kernel::load(loops_.flat(conv_.input.buffer), {substitute(conv_.input.offset, at)},
                         tile_.lanes, guard * substitute(conv_.input.condition, at)),
            DType::F32);
      };
      transform(transforms_.input, read, inputs_, [&](int x) { return place(y, x, channel); });
    });
    each_vector(side_, channels_, [&](const Dim& x, const Dim& channel) {
      transform_in_place(transforms_.input, inputs_, [&](int y) { return place(y, x, channel); });
    });
  }

  void multiply(const Dim& panel, const Dim& tiles) {
    constexpr int64_t kLeastFetchDistance = 2048;
    const int width = tile_.columns();
    const int64_t slab = channels_ * width;
    const int64_t turns = channels_ / Sums::steps_per_turn(channels_);
    const int64_t pace = divide_up(slab / turns, plan_.tiles_in_block);
    loops_.loop("point", side_ * side_, [&](const Dim& point) {
      const Dim start = (panel * side_ * side_ + point) * slab;
      loops_.loop("tile", tiles, [&](const Dim& tile) {
        const Dim first = tile * tile_.rows;
        const Dim ahead = start + std::max(slab, kLeastFetchDistance) + tile * turns * pace;
        Sums sums(loops_, tile_, channels_);
        sums.add({[&](int row, const Dim& k) {
                    return kernel::load(inputs_, {first + row, point * channels_ + k});
                  },
                  [&](int vector, const Dim& k) {
                    return read_panel(loops_, tile_, filters_,
                                      start + k * width + vector * tile_.lanes, channels_);
                  },
                  [&](const Dim& turn) { prefetch(loops_, filters_, ahead + turn * pace, pace); }});
        sums.store(products_, [&](int row) { return Shape{first + row, point * width}; });
      });
    });
  }

  void transform_output(const Dim& patch, const Corner& corner, const Dim& first_filter) {
    const int width = tile_.columns();
    const auto place = [&](const Dim& y, const Dim& x, const Dim& column) {
      return Shape{patch, (y * side_ + x) * width + column};
    };

    each_vector(side_, width, [&](const Dim& x, const Dim& column) {
      transform_in_place(transforms_.output, products_, [&](int y) { return place(y, x, column); });
    });
    each_vector(plan_.outputs, width, [&](const Dim& y, const Dim& column) {
      transform_in_place(transforms_.output, products_, [&](int x) { return place(y, x, column); });
    });
    const Dim rows = min(conv_.pixel[0].extent() - corner.y, plan_.outputs);
    const Dim columns = min(conv_.pixel[1].extent() - corner.x, plan_.outputs);
    loops_.loop("down", rows, [&](const Dim& y) {
      Bindings at = corner.image;
      at[conv_.pixel[0]] = loops_.bind_index("row", corner.y + y, conv_.pixel[0].extent());
      const auto locate = [&](const Dim& x) {
        at[conv_.pixel[1]] = loops_.bind_index("column", corner.x + x, conv_.pixel[1].extent());
        return at;
      };
      const auto read = [&](const Dim& x, const Dim& column) {
        return kernel::load(products_, place(y, x, column), tile_.lanes);
      };
      finish(loops_, {columns, conv_.c.n, first_filter, tile_.vectors, tile_.lanes, locate, read},
             conv_.c.stores, conv_.c.dot);
    });
  }

  Convolution conv_;
  Plan plan_;
  Tile tile_;
  WinogradTransforms transforms_;
  int64_t side_;  // Of a patch's input.
  int64_t channels_;
  int64_t panels_;
  Shape patch_counts_;
  Loops loops_;
  Bindings batch_;
  Buffer filters_, inputs_, products_;
};

}  // namespace

std::optional<Scheduled> winograd(const Task& task) {
  std::optional<Convolution> conv = find_convolution(task);
  const std::optional<Plan> plan = conv ? choose_plan(task, *conv) : std::nullopt;
  if (!conv || !plan) return std::nullopt;
  return WinogradWriter(task, *std::move(conv), *plan).write();
}

}  // namespace lissom::schedule::cpu
