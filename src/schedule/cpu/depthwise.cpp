// Convolutions with one filter for each channel. Channels go along the lanes, and a run of pixels
// along the last axis shares the inputs that its windows have in common.
#include <algorithm>

#include "kernel/intrinsics.h"
#include "kernel/walk.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/narrow/filled.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Scope;

constexpr int64_t kLeastChannelsInTask = 64;
constexpr int64_t kMostChannelsInTask = 256;
constexpr int64_t kMostRunsInTask = 32;
// The window's last axis is unrolled if it is no longer than this.
constexpr int64_t kWidestWindow = 11;

// Sees the block as a contraction whose `n` is the channel, on which `a` depends as well.
std::optional<Contraction> find_depthwise(const kernel::Block& block) {
  const std::vector<Expr> reductions = outer_reductions(block);
  if (reductions.size() != 1 || reductions[0]->reducer != kernel::Reducer::Dot) return std::nullopt;
  const Expr& dot = reductions[0];
  Contraction c = {.k = {dot->dims},
                   .a = dot->operands[0],
                   .b = dot->operands[1],
                   .dot = dot,
                   .stores = block.stores};
  for (const Dim& axis : block.axes) (depends_on(c.b, axis) ? c.n : c.m).indices.push_back(axis);
  if (c.n.indices.size() != 1 || c.m.indices.empty() || c.k.indices.empty()) return std::nullopt;
  return c;
}

// How many pixels to sum at once. Each run reads about two more than its own.
int choose_run(int64_t pixels) {
  if (pixels <= 8) return std::max(static_cast<int>(pixels), 4);
  return std::ranges::min({8, 7, 6, 5}, {},
                          [&](int run) { return divide_up(pixels, run) * (run + 2); });
}

class DepthwiseWriter {
 public:
  DepthwiseWriter(const Task& task, Contraction contraction, FilledAccess input, Dim channel_stride)
      : c_(std::move(contraction)),
        input_(std::move(input)),
        channel_stride_(std::move(channel_stride)),
        dtype_(c_.dot.type().dtype),
        lanes_(task.target.vector_bytes / size_of(dtype_)),
        lines_(c_.m),
        pixels_(take_last(lines_)),
        outer_taps_(c_.k),
        last_tap_(c_.k.extents().back().value() > kWidestWindow ? Axes() : take_last(outer_taps_)),
        run_(choose_run(likely(task, pixels_))),
        loops_(task, "depthwise") {
    // A line of the window that lies in the padding is skipped as a whole.
    if (input_.condition.terms().size() != 1 || input_.condition.constant_term() != 0) return;
    Dim rest = 1;
    for (const Atom& atom : input_.condition.terms()[0].factors) {
      const Dim factor(atom);
      const auto is_read = [&](const Dim& index) { return depends_on(factor, index); };
      const bool varies =
          is_read(pixels_.indices[0]) || std::ranges::any_of(last_tap_.indices, is_read);
      (varies ? rest : line_exists_) *= factor;
    }
    input_.condition = std::move(rest);
  }

  Scheduled write() && {
    const int64_t channels = c_.n.size().value();
    const int64_t vectors_in_all = divide_up(channels, lanes_);
    const int64_t wanted = divide_up(4 * kManyThreads, likely(loops_.task(), lines_));
    const int64_t parts = std::max(divide_up(channels, kMostChannelsInTask),
                                   std::min(wanted, divide_up(channels, kLeastChannelsInTask)));
    const Dim pieces = ceil_div(pixels_.size(), kMostRunsInTask * run_);
    const Dim piece = loops_.grid_index("piece", pieces);
    const Shape line = delinearize(loops_.grid_index("line", lines_.size()), lines_.extents());
    const Run vectors(loops_, vectors_in_all, parts, loops_.grid_index("part", parts));
    filters_ =
        loops_.add_constant("filters", pack_weights(loops_.task(), c_, panel_packing(c_, lanes_)));
    if (input_.fill) fill_ = Evaluator(loops_, {}).value(input_.fill);
    for (size_t i = 0; i < line.size(); ++i) {
      line_[lines_.indices[i]] = loops_.bind_index("at", line[i], lines_.indices[i].extent());
    }
    const auto write_runs = [&](int run) {
      const Run runs(loops_, ceil_div(pixels_.size(), run), pieces, piece);
      loops_.loop("run", runs.count, [&](const Dim& index) {
        // The last run overlaps the one before it, so that only those at the ends of a run can lie
        // in the padding.
        const Dim places = pixels_.size() - run + 1;
        const Dim first =
            loops_.bind_index("first", min((runs.first + index) * run, places - 1), places);
        loops_.loop("vector", vectors.count, [&](const Dim& vector) {
          const Dim number = loops_.bind_index("number", vectors.first + vector, vectors_in_all);
          write_run(first, run, number * lanes_);
        });
      });
    };
    loops_.when(
        less_equal(run_, pixels_.size()), [&] { write_runs(run_); }, [&] { write_runs(1); });
    return std::move(loops_).finish();
  }

 private:
  void write_run(const Dim& first_pixel, int run, const Dim& channel) {
    const Shape shape = {run, lanes_};
    const Buffer sums = loops_.allocate("sums", dtype_, shape, Scope::Local);
    const Buffer spilled = loops_.allocate("spilled", dtype_, shape, Scope::Local);
    loops_.unrolled("pixel", run, [&](const Dim& pixel) {
      loops_.store(sums, {pixel, 0}, kernel::constant({dtype_, lanes_}, 0));
    });
    loop_over(loops_, outer_taps_, [&](Bindings at) {
      at.insert(line_.begin(), line_.end());
      loops_.when(
          substitute(line_exists_, at), [&] { add_line(at, first_pixel, channel, sums, true); },
          [&] {
            if (fill_) add_line(at, first_pixel, channel, sums, false);
          });
    });
    loops_.unrolled("pixel", run, [&](const Dim& pixel) {
      loops_.store(spilled, {pixel, 0}, kernel::load(sums, {pixel, 0}, lanes_));
    });
    const auto locate = [&](const Dim& pixel) {
      Bindings at = line_;
      pixels_.bind(loops_.bind_index("x", first_pixel + pixel, pixels_.size()), at);
      return at;
    };
    const auto read = [&](const Dim& pixel, const Dim&) {
      return kernel::load(spilled, {pixel, 0}, lanes_);
    };
    finish(loops_, {run, c_.n, channel, 1, lanes_, locate, read}, c_.stores, c_.dot);
  }

  // Channels are gathered if they lie apart, as those of a caller's image do.
  Expr read_channels(const Dim& offset, const Dim& condition, const Dim& count) {
    const Buffer buffer = loops_.flat(input_.buffer);
    if (channel_stride_ == 1) return kernel::load(buffer, {offset}, lanes_, condition, count);
    std::vector<Expr> lanes(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      lanes[lane] =
          kernel::load(buffer, {offset + min(lane, count - 1) * channel_stride_}, 1, condition);
    }
    return kernel::join_lanes(lanes);
  }

  // Adds what one line of the window gives to each pixel.
  void add_line(Bindings at, const Dim& first_pixel, const Dim& channel, const Buffer& sums,
                bool exists) {
    c_.n.bind(channel, at);
    const Dim count = vector_along(c_.n, channel, lanes_, {}).lanes.count;
    std::vector<Expr> weights;
    for (int64_t tap = 0; tap < last_tap_.size().value(); ++tap) {
      last_tap_.bind(tap, at);
      const Dim k = linearize(substitute(c_.k.indices, at), c_.k.extents());
      const Expr weight = kernel::load(filters_, {channel * c_.k.size() + k * lanes_}, lanes_);
      weights.push_back(loops_.let("weight", kernel::cast(weight, dtype_)));
    }
    std::unordered_map<Dim, std::unordered_map<Dim, Expr>> loaded;  // By offset and condition.
    for (int pixel = 0; pixel < sums->shape[0].value(); ++pixel) {
      pixels_.bind(first_pixel + pixel, at);
      Expr sum = kernel::load(sums, {pixel, 0}, lanes_);
      for (int64_t tap = 0; tap < last_tap_.size().value(); ++tap) {
        last_tap_.bind(tap, at);
        const Dim offset = substitute(input_.offset, at);
        const Dim condition = exists ? substitute(input_.condition, at) : 0;
        Expr& x = loaded[offset][condition];
        if (!x) {
          x = kernel::cast(read_channels(offset, condition, count), dtype_);
          if (fill_) x = select(condition, x, fill_);
          x = loops_.let("x", x);
        }
        sum = add_product(x, weights[tap], sum);
      }
      loops_.store(sums, {pixel, 0}, sum);
    }
  }

  // Bytes are faster to multiply as pairs of i16, where the weight's second is zero.
  Expr add_product(const Expr& x, const Expr& weight, const Expr& sum) const {
    const bool are_bytes = size_of(input_.buffer->dtype) == 1 && size_of(filters_->dtype) == 1;
    if (!are_bytes || dtype_ != DType::I32) return multiply_add(x, weight, sum);
    const kernel::Type pairs = {DType::I16, 2 * lanes_};
    const Expr low = apply(kernel::Function::And, {weight, kernel::integer({dtype_}, UINT16_MAX)});
    return kernel::intrinsic("dot_lanes", {bitcast(x, pairs), bitcast(low, pairs), sum});
  }

  Contraction c_;
  FilledAccess input_;
  Expr fill_;
  Dim channel_stride_;
  Dim line_exists_ = 1;
  DType dtype_;
  int lanes_;
  Axes lines_;
  Axes pixels_;
  Axes outer_taps_;
  Axes last_tap_;
  int run_;
  Loops loops_;
  Bindings line_;
  Buffer filters_;
};

}  // namespace

std::optional<Scheduled> depthwise(const Task& task) {
  std::optional<Contraction> c = find_depthwise(task.block());
  if (!c || !can_sum(c->dot.type().dtype) || !can_pack(task, *c)) return std::nullopt;
  const Dim& channel = c->n.indices[0];

  std::optional<FilledAccess> input = as_filled_access(c->a);
  if (!input || depends_on(input->condition, channel) || c->n.size() == 0) return std::nullopt;
  std::optional<Dim> stride = stride_of(input->offset, channel);
  // With no padding, vectors along the pixels are simple, and better than gathered channels.
  if (!stride || (stride != 1 && input->condition == 1)) return std::nullopt;
  return DepthwiseWriter(task, *std::move(c), *std::move(input), *std::move(stride)).write();
}

}  // namespace lissom::schedule::cpu
