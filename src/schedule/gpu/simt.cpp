// A block stages a step of each factor in shared memory, and each thread keeps a small tile of
// sums in registers. The next step's loads are in flight meanwhile. Factors are any expressions.

#include "schedule/gpu/simt.h"

#include <array>
#include <numeric>

#include "schedule/evaluator.h"
#include "schedule/gpu/panels.h"

namespace lissom::schedule::simt {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Scope;

constexpr int kThreads = 256;
constexpr int kVector = 4;

// The widest vector that stays within the last of the axes.
int lanes_along(const Axes& axes) {
  if (axes.indices.empty()) return 1;
  return static_cast<int>(std::gcd(known_factor(axes.indices.back().extent()), kVector));
}

// Binds the axes to a vector that starts at `first`, and gives the condition that it exists.
Dim bind_vector(Loops& loops, const Axes& axes, const Dim& first, const Lanes& lanes,
                Bindings& bindings) {
  const Dim vector = loops.bind_index("at", first / lanes.width, axes.size() / lanes.width);
  axes.bind(vector * lanes.width + lanes.index, bindings);
  return less(first, axes.size());
}

// A block's share of one factor, on its way through registers to shared memory.
class Stage {
 public:
  struct Factor {
    Expr value;
    const Axes& own;  // The axes that the other factor lacks.
    Dim first;        // The block's position along them.
    int width;
    Buffer packed;  // In panels, if it is a constant.
  };

  Stage(Loops& loops, const Contraction& contraction, Factor factor, Dim batch, int depth)
      : loops_(loops),
        contraction_(contraction),
        factor_(std::move(factor)),
        batch_(std::move(batch)),
        depth_(depth),
        along_terms_(is_contiguous_along_terms()),
        lanes_(factor_.packed ? kVector : lanes_along(along_terms_ ? contraction.k : factor_.own)),
        passes_(factor_.width * depth / lanes_ / kThreads) {
    held_ = loops.allocate("held", factor_.value.type().dtype, {passes_, lanes_}, Scope::Local);
    // The padding spreads a row's terms, which neighbouring threads write, over the banks.
    shared_ = loops.allocate("staged", contraction.dot.type().dtype,
                             {depth, factor_.width + kVector}, Scope::Shared);
  }

  void fetch(const Dim& step) const {
    loops_.unrolled("pass", passes_, [&](const Dim& pass) {
      const auto [own, term] = position(pass);
      loops_.store(held_, {pass, 0}, read(factor_.first + own, step * depth_ + term));
    });
  }

  void publish() const {
    loops_.unrolled("pass", passes_, [&](const Dim& pass) {
      const auto [own, term] = position(pass);
      const Expr value =
          loops_.let("value", cast(kernel::load(held_, {pass, 0}, lanes_), shared_->dtype));
      if (!along_terms_) return loops_.store(shared_, {term, own}, value);
      for (int lane = 0; lane < lanes_; ++lane) {
        loops_.store(shared_, {term + lane, own}, slice_lanes(value, lane));
      }
    });
  }

  Expr vector(const Dim& term, const Dim& own) const {
    return loops_.let("factor", kernel::load(shared_, {term, own}, kVector));
  }

 private:
  bool is_contiguous_along_terms() const {
    if (factor_.packed || contraction_.k.indices.empty()) return false;
    const auto access = as_access(factor_.value);
    return !access || stride_of(access->offset, contraction_.k.indices.back()) == Dim(1);
  }

  // Where this thread's vector starts, within the block and the step.
  std::pair<Dim, Dim> position(const Dim& pass) const {
    const Dim element = (pass * kThreads + loops_.kernel().thread) * lanes_;
    if (along_terms_) return {element / depth_, element % depth_};
    return {element % factor_.width, element / factor_.width};
  }

  Expr read(const Dim& own, const Dim& term) const {
    const Dim terms = contraction_.k.size();
    if (factor_.packed) {
      const Panels panels(loops_.task(), contraction_);
      const Dim at = batch_ * terms * panels.columns + panels.place(term, own);
      return cast(kernel::load(factor_.packed, {at}, kVector,
                               less(own, panels.columns) * less(term, terms)),
                  factor_.value.type().dtype);
    }
    Point point = {.lanes = Lanes(lanes_)};
    contraction_.batch.bind(batch_, point.axes);
    const Lanes scalar;
    point.guard =
        bind_vector(loops_, factor_.own, own, along_terms_ ? scalar : point.lanes, point.axes) *
        bind_vector(loops_, contraction_.k, term, along_terms_ ? point.lanes : scalar, point.axes);
    Expr value = Evaluator(loops_, point).value(factor_.value);
    if (as_access(factor_.value)) return value;
    // Past the last term the loads give zeros, but what is computed from them need not be zero.
    const Expr exists = kernel::holds(point.guard);
    return select(exists, value, identity(kernel::Reducer::Sum, value.type()));
  }

  Loops& loops_;
  const Contraction& contraction_;
  Factor factor_;
  Dim batch_;
  int depth_;
  bool along_terms_;  // Which way the vectors lie.
  int lanes_;
  int passes_;
  Buffer held_;
  Buffer shared_;
};

class Writer {
 public:
  Writer(const Task& task, const Contraction& contraction, const Tile& tile)
      : loops_(task, "simt"),
        contraction_(contraction),
        tile_(tile),
        type_(contraction.dot.type().dtype),
        team_(tile.rows / tile.thread_rows * tile.columns / kVector) {
    const Shape extents = {contraction.batch.size(), ceil_div(contraction.m.size(), tile.rows),
                           ceil_div(contraction.n.size(), tile.columns)};
    const Shape at = delinearize(loops_.grid_index("block", product(extents)), extents);
    batch_ = loops_.bind_index("batch", at[0], extents[0]);
    first_row_ = loops_.bind_index("row_tile", at[1], extents[1]) * tile.rows;
    first_column_ = loops_.bind_index("column_tile", at[2], extents[2]) * tile.columns;
    thread_ = loops_.thread_index(kThreads);
    part_ = thread_ / team_;
    row_ = thread_ % team_ / (tile.columns / kVector) * tile.thread_rows;
    column_ = thread_ % (tile.columns / kVector) * kVector;
  }

  Scheduled write() && {
    const Contraction& c = contraction_;
    const Stage a(loops_, c, {c.a, c.m, first_row_, tile_.rows}, batch_, tile_.depth);
    const Stage b(loops_, c, {c.b, c.n, first_column_, tile_.columns, pack()}, batch_, tile_.depth);
    sums_ = loops_.allocate("sums", type_, {tile_.thread_rows, kVector}, Scope::Local);
    loops_.unrolled("row", tile_.thread_rows, [&](const Dim& row) {
      loops_.store(sums_, {row, 0}, identity(kernel::Reducer::Sum, {type_, kVector}));
    });
    loops_.wait_for_inputs();

    // Each turn fetches one step and multiplies the one before.
    loops_.loop("step", ceil_div(c.k.size(), tile_.depth) + 1, [&](const Dim& step) {
      a.fetch(step);
      b.fetch(step);
      loops_.when(less(0, step), [&] { multiply(a, b); });
      loops_.run("barrier");
      a.publish();
      b.publish();
      loops_.run("barrier");
    });
    store_results();
    return std::move(loops_).finish();
  }

 private:
  int parts() const { return kThreads / team_; }

  Buffer pack() {
    if (!can_pack(loops_.task(), contraction_)) return nullptr;
    const Packing packing = Panels(loops_.task(), contraction_).packing();
    return loops_.add_constant("packed", pack_weights(loops_.task(), contraction_, packing));
  }

  void multiply(const Stage& a, const Stage& b) {
    loops_.unrolled("term", tile_.depth / parts(), [&](const Dim& index) {
      const Dim term = index * parts() + part_;
      const Expr columns = b.vector(term, column_);
      for (int first = 0; first < tile_.thread_rows; first += kVector) {
        const Expr rows = a.vector(term, row_ + first);
        for (int row = 0; row < kVector; ++row) {
          const Expr sum = kernel::load(sums_, {first + row, 0}, kVector);
          loops_.store(sums_, {first + row, 0}, sum + slice_lanes(rows, row) * columns);
        }
      }
    });
  }

  // Through shared memory, where the parts meet, and so that the epilogue is one rolled loop.
  void store_results() {
    const Buffer partial =
        loops_.allocate("partial", type_, {parts(), tile_.rows, tile_.columns}, Scope::Shared);
    loops_.unrolled("row", tile_.thread_rows, [&](const Dim& row) {
      loops_.store(partial, {part_, row_ + row, column_}, kernel::load(sums_, {row, 0}, kVector));
    });
    loops_.run("barrier");
    const int results = tile_.rows * tile_.columns;
    const Lanes lanes(std::min(lanes_along(contraction_.n), results / kThreads));
    loops_.loop("pass", results / lanes.width / kThreads, [&](const Dim& pass) {
      const Dim element = (pass * kThreads + thread_) * lanes.width;
      const Dim row = element / tile_.columns;
      const Dim column = element % tile_.columns;
      Expr total;
      for (int part = 0; part < parts(); ++part) {
        const Expr sum = kernel::load(partial, {part, row, column}, lanes.width);
        total = loops_.let("total", total ? total + sum : sum);
      }
      Point point = {.lanes = lanes};
      contraction_.batch.bind(batch_, point.axes);
      point.guard = bind_vector(loops_, contraction_.m, first_row_ + row, {}, point.axes) *
                    bind_vector(loops_, contraction_.n, first_column_ + column, lanes, point.axes);
      Evaluator evaluator(loops_, point);
      evaluator.provide(contraction_.dot, total);
      for (const kernel::Store& store : contraction_.stores) evaluator.store(store);
    });
  }

  Loops loops_;
  const Contraction& contraction_;
  Tile tile_;
  DType type_;
  int team_;  // Threads that share a part of the terms.
  Dim batch_;
  Dim first_row_;
  Dim first_column_;
  Dim thread_;
  Dim part_;
  Dim row_;  // The thread's first, within the block.
  Dim column_;
  Buffer sums_;
};

// For a step of both factors, and four sums of each row of each thread.
bool fits_shared_memory(const Task& task, const Contraction& contraction, const Tile& tile) {
  const int elements =
      tile.depth * (tile.rows + tile.columns + 2 * kVector) + kThreads * tile.thread_rows * kVector;
  return elements * size_of(contraction.dot.type().dtype) <= task.target.shared_bytes;
}

// The largest tile that gives every multiprocessor a block.
const Tile& choose_tile(const Task& task, const Contraction& contraction) {
  for (const Tile& tile : tiles()) {
    if (!fits_shared_memory(task, contraction, tile)) continue;
    const Dim blocks = contraction.batch.size() * ceil_div(contraction.m.size(), tile.rows) *
                       ceil_div(contraction.n.size(), tile.columns);
    const bool overhangs = tile.rows >= 2 * task.estimate(contraction.m.size()) ||
                           tile.columns >= 2 * task.estimate(contraction.n.size());
    if (!overhangs && task.estimate(blocks) >= task.target.multiprocessors) return tile;
  }
  return tiles().back();
}

}  // namespace

std::span<const Tile> tiles() {
  static constexpr std::array<Tile, 5> kTiles = {
      {{128, 64, 16, 8}, {64, 64, 16}, {32, 32, 32}, {64, 16, 64}, {16, 16, 64}}};
  return kTiles;
}

std::optional<Scheduled> schedule_contraction(const Task& task) {
  const auto contraction = find_contraction(task.block());
  if (!contraction) return {};
  const Tile& tile = choose_tile(task, *contraction);
  if (!fits_shared_memory(task, *contraction, tile)) return {};
  return Writer(task, *contraction, tile).write();
}

std::optional<Scheduled> schedule_with_tile(const Task& task, const Tile& tile) {
  const auto contraction = find_contraction(task.block());
  if (!contraction) return {};
  return Writer(task, *contraction, tile).write();
}

}  // namespace lissom::schedule::simt
