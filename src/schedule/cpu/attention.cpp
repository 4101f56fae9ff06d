// Attention that meets the keys a block at a time, and corrects its running softmax as it goes.
//
// Everything is computed transposed, with queries along the lanes. The softmax then needs no work
// across lanes, and only the task's own queries and results are ever transposed.
#include <algorithm>
#include <limits>

#include "kernel/walk.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"
#include "schedule/cpu/transpose.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Scope;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A block's keys, values and scores should stay in or near the first-level cache. Any tile's rows
// and any vector's lanes divide this.
constexpr int64_t kBlockKeys = 96;
// The weights of so many keys are computed, and used, in one turn of a loop.
constexpr int kKeysInTurn = 4;
// Even from the last-level cache, dense copies come faster than rows that lie far apart.
constexpr int64_t kLeastKeptBytes = 1 << 20;
// If a task must copy all keys and values, many queries must pay for that.
constexpr int64_t kLeastQueries = 96;
constexpr int64_t kMostQueries = 256;
constexpr int64_t kLongestFetchedRow = 256;

Dim round_up(const Dim& size, int multiple) { return ceil_div(size, multiple) * multiple; }

Expr is_less(const Expr& a, const Expr& b) { return kernel::apply(Function::Less, {a, b}); }

Expr exponential(const Expr& x) { return kernel::apply(Function::Exp, {x}); }

class AttentionWriter {
 public:
  AttentionWriter(const Task& task, Attention attention)
      : a_(std::move(attention)),
        tile_(choose_tile(task.target, likely(task, a_.query))),
        loops_(task, "attention") {}

  Scheduled write() && {
    const Dim blocks = ceil_div(a_.key.size(), kBlockKeys);
    const Dim keeps_all = less_equal(blocks, kept_blocks());
    const int64_t few = panels_in_task(6 * kManyThreads, 1);
    const int64_t many = panels_in_task(3 * kManyThreads, kLeastQueries);
    const Dim all_panels = ceil_div(a_.query.size(), tile_.columns());
    const Dim parts = select(keeps_all, ceil_div(all_panels, few), ceil_div(all_panels, many));
    const Dim part = loops_.grid_index("part", max(parts, 0));
    a_.batch.bind(loops_.grid_index("batch", a_.batch.size()), batch_);
    allocate(many);

    const Run panels(loops_, all_panels, max(parts, 1), part);
    const auto each_panel = [&](const std::function<void(const Panel&)>& body) {
      loops_.loop("panel", panels.count, [&](const Dim& panel) {
        body({panel, panels.count, (panels.first + panel) * tile_.columns()});
      });
    };
    const Dim must_copy = loops_.bind("must_copy", 1 - keeps_all * follows_sibling(loops_));
    each_panel([&](const Panel& panel) { begin(panel); });
    loops_.loop("block", blocks, [&](const Dim& block) {
      const Dim first = block * kBlockKeys;
      const Keys keys = {first, loops_.bind("keys", min(a_.key.size() - first, kBlockKeys)),
                         loops_.bind("slot", keeps_all * first), must_copy};
      loops_.when(must_copy, [&] {
        copy_rows(a_.k, a_.depth, keys, round_up(keys.count, tile_.rows), keys_);
        copy_rows(a_.v, a_.width, keys, round_up(keys.count, kKeysInTurn), values_);
      });
      each_panel([&](const Panel& panel) {
        score(panel, keys);
        weigh_values(panel, keys, softmax(panel, keys));
      });
    });
    each_panel([&](const Panel& panel) { end(panel); });
    return std::move(loops_).finish();
  }

 private:
  // As many queries as the tile has columns.
  struct Panel {
    Dim index;  // In the task.
    Dim of;
    Dim first_query;
  };
  struct Keys {
    Dim first;
    Dim count;
    Dim slot;  // Where their copies start.
    Dim are_copied;
  };

  // If a head has no more blocks than this, its copies serve the thread's next tasks too.
  int64_t kept_blocks() const {
    const Task& task = loops_.task();
    const int64_t row = likely(task, a_.depth) + likely(task, a_.width);
    const int64_t bytes = std::max<int64_t>(task.target.cache_bytes, kLeastKeptBytes);
    return std::max<int64_t>(bytes / (kBlockKeys * row * size_of(DType::F32)), 1);
  }

  int64_t panels_in_task(int64_t tasks, int64_t least_queries) const {
    const int64_t all = likely(loops_.task(), a_.query) * likely(loops_.task(), a_.batch);
    return divide_up(std::clamp(all / tasks, least_queries, kMostQueries), tile_.columns());
  }

  Buffer scratch(std::string_view name, Shape shape) {
    return loops_.allocate(name, DType::F32, std::move(shape), Scope::Shared);
  }

  // A width that is not known has no tile of its own for the rest.
  Dim summed_width() const {
    return a_.width.size().is_constant() ? a_.width.size() : round_up(a_.width.size(), tile_.rows);
  }

  void allocate(int64_t panels) {
    const int columns = tile_.columns();
    const Dim depth = round_up(a_.depth.size(), tile_.lanes);
    const Dim width = round_up(summed_width(), tile_.lanes);
    const Dim slots = min(round_up(a_.key.size(), kBlockKeys), kept_blocks() * kBlockKeys);
    queries_ = scratch("queries", {panels, depth, columns});
    keys_ = scratch("keys", {slots, depth});
    values_ = scratch("values", {slots, width});
    scores_ = scratch("scores", {kBlockKeys + kKeysInTurn, columns});
    results_ = scratch("results", {panels, width, columns});
    maxima_ = scratch("maxima", {panels, columns});
    totals_ = scratch("totals", {panels, columns});
  }

  Expr number(double value) const { return kernel::constant(tile_.vector_type(), value); }
  Expr read(const Buffer& buffer, Shape at) const {
    return kernel::load(buffer, std::move(at), tile_.lanes);
  }
  void each_column(const std::function<void(const Dim& column)>& body) {
    loops_.unrolled("vector", tile_.vectors,
                    [&](const Dim& vector) { body(vector * tile_.lanes); });
  }
  Bindings with(const Axes& axes, const Dim& position) const {
    Bindings at = batch_;
    axes.bind(position, at);
    return at;
  }

  // Rows lie far apart, so the processor would wait for each in turn. Each of the panels' `tiles`
  // fetches a few of the next block's.
  void fetch_rows(const Expr& factor, const Axes& along, const Panel& panel, const Keys& keys,
                  const Dim& tile, const Dim& tiles) {
    const std::optional<Access> access = as_access(factor);
    const std::optional<int64_t> length = along.size().constant();
    if (!access || !length) return;
    const Dim share = loops_.bind("share", ceil_div(kBlockKeys, max(panel.of * tiles, 1)));
    const Dim first = loops_.bind("ahead", (panel.index * tiles + tile) * share);
    const Dim left = min(a_.key.size() - keys.first - kBlockKeys, kBlockKeys) - first;
    loops_.loop("row", keys.are_copied * min(share, left), [&](const Dim& row) {
      Bindings at = with(a_.key, keys.first + kBlockKeys + first + row);
      along.bind(0, at);
      prefetch(loops_, loops_.flat(access->buffer), substitute(access->offset, at),
               std::min(*length, kLongestFetchedRow));
    });
  }

  // Gives write(i, column, vector) the panel's elements at position first + i along the axes, for
  // each i below `count` rounded up to whole vectors.
  void transpose(const Expr& source, const Panel& panel, const Axes& along, const Dim& first,
                 const Dim& count,
                 const std::function<void(const Dim&, const Dim&, const Expr&)>& write) {
    const int lanes = tile_.lanes;
    const Buffer rows = scratch("rows", {tile_.columns(), lanes});
    loops_.loop("square", ceil_div(count, lanes), [&](const Dim& square) {
      loops_.loop("column", tile_.columns(), [&](const Dim& column) {
        // Queries past the end repeat the last one.
        const Dim query = loops_.bind_index(
            "query", min(panel.first_query + column, a_.query.size() - 1), a_.query.size());
        Evaluator row(loops_,
                      vector_along(along, first + square * lanes, lanes, with(a_.query, query)));
        loops_.store(rows, {column, 0}, kernel::cast(row.value(source), DType::F32));
      });
      loops_.loop("vector", tile_.vectors, [&](const Dim& vector) {
        std::vector<Expr> vectors(lanes);
        for (int i = 0; i < lanes; ++i) vectors[i] = read(rows, {vector * lanes + i, 0});
        vectors = transposed(loops_, std::move(vectors));
        for (int i = 0; i < lanes; ++i) write(square * lanes + i, vector * lanes, vectors[i]);
      });
    });
  }

  void begin(const Panel& panel) {
    transpose(a_.q, panel, a_.depth, 0, a_.depth.size(),
              [&](const Dim& depth, const Dim& column, const Expr& vector) {
                loops_.store(queries_, {panel.index, depth, column}, vector);
              });
    each_column([&](const Dim& column) {
      loops_.store(maxima_, {panel.index, column}, number(-kInfinity));
      loops_.store(totals_, {panel.index, column}, number(0));
      loops_.loop("width", results_->shape[1], [&](const Dim& width) {
        loops_.store(results_, {panel.index, width, column}, number(0));
      });
    });
  }

  // Fills `rows` whole rows of `to`, with zeros past the ends.
  void copy_rows(const Expr& factor, const Axes& along, const Keys& keys, const Dim& rows,
                 const Buffer& to) {
    loops_.loop("key", rows, [&](const Dim& key) {
      loops_.loop("vector", to->shape[1] / tile_.lanes, [&](const Dim& vector) {
        const Dim first = vector * tile_.lanes;
        Point point = vector_along(along, first, tile_.lanes, with(a_.key, keys.first + key));
        point.guard *= less(key, keys.count);
        const Expr elements = Evaluator(loops_, std::move(point)).value(factor);
        loops_.store(to, {keys.slot + key, first}, kernel::cast(elements, DType::F32));
      });
    });
  }

  void score(const Panel& panel, const Keys& keys) {
    const Dim tiles = ceil_div(keys.count, tile_.rows);
    loops_.loop("tile", tiles, [&](const Dim& tile) {
      const Dim first = tile * tile_.rows;
      fetch_rows(a_.k, a_.depth, panel, keys, tile, kBlockKeys / tile_.rows);
      Sums sums(loops_, tile_, a_.depth.size());
      sums.add(
          {[&](int row, const Dim& k) { return kernel::load(keys_, {keys.slot + first + row, k}); },
           [&](int vector, const Dim& k) {
             return read(queries_, {panel.index, k, vector * tile_.lanes});
           }});
      sums.store(scores_, [&](int row) { return Shape{first + row, 0}; });
    });
  }

  // A mask or bias has keys next to each other, where the scores have queries.
  std::vector<std::pair<Expr, Buffer>> transpose_biases(const Panel& panel, const Keys& keys) {
    std::vector<std::pair<Expr, Buffer>> biases;
    if (a_.key.indices.empty() || a_.query.indices.empty()) return biases;
    for (const Expr& node : plain_parts({&a_.logit, 1})) {
      const std::optional<Access> access = as_access(node);
      if (!access || node.type().dtype != DType::F32 || !depends_on(node, a_.query.indices[0]) ||
          stride_of(access->offset, a_.key.indices[0]) != 1) {
        continue;
      }
      const Buffer bias = scratch("bias", {kBlockKeys, tile_.columns()});
      transpose(node, panel, a_.key, keys.first, keys.count,
                [&](const Dim& key, const Dim& column, const Expr& vector) {
                  loops_.store(bias, {key, column}, vector);
                });
      biases.emplace_back(node, bias);
    }
    return biases;
  }

  // Turns scores into logits in place, and raises `maximum` to them.
  void find_logits(const Panel& panel, const Keys& keys, const Buffer& maximum) {
    const auto biases = transpose_biases(panel, keys);
    loops_.loop("key", keys.count, [&](const Dim& key) {
      each_column([&](const Dim& column) {
        Evaluator hook(loops_, vector_along(a_.query, panel.first_query + column, tile_.lanes,
                                            with(a_.key, keys.first + key)));
        hook.provide(a_.scores, read(scores_, {key, column}));
        for (const auto& [node, bias] : biases) hook.provide(node, read(bias, {key, column}));
        const Expr logit = loops_.let("logit", hook.value(a_.logit));
        loops_.store(scores_, {key, column}, logit);
        // This drops a NaN, which still reaches the total.
        const Expr before = read(maximum, {column});
        loops_.store(maximum, {column}, select(is_less(before, logit), logit, before));
      });
    });
  }

  // One exponential of several keys' logits keeps more instructions in flight.
  void exponentiate(const Keys& keys, const Buffer& shift, const Buffer& total) {
    const int together = tile_.vectors == 1 ? kKeysInTurn : 2;
    // These rows fill up the last turn, and get weights of zero.
    loops_.unrolled("row", kKeysInTurn - 1, [&](const Dim& i) {
      each_column([&](const Dim& column) {
        loops_.store(scores_, {keys.count + i, column}, number(-kInfinity));
      });
    });
    loops_.loop("keys", round_up(keys.count, kKeysInTurn) / together, [&](const Dim& step) {
      const auto place = [&](int i) {
        return Shape{step * together + i / tile_.vectors, i % tile_.vectors * tile_.lanes};
      };
      std::vector<Expr> logits(static_cast<size_t>(together) * tile_.vectors);
      for (int i = 0; i < std::ssize(logits); ++i) {
        logits[i] = read(scores_, place(i)) - read(shift, {place(i)[1]});
      }
      const Expr all = loops_.let("weights", exponential(kernel::join_lanes(logits)));
      for (int i = 0; i < std::ssize(logits); ++i) {
        const Expr weights = kernel::slice_lanes(all, i * tile_.lanes, tile_.lanes);
        loops_.store(scores_, place(i), weights);
        loops_.store(total, {place(i)[1]}, read(total, {place(i)[1]}) + weights);
      }
    });
  }

  // Turns scores into weights in place. Gives the factor that brings earlier ones to their scale.
  Buffer softmax(const Panel& panel, const Keys& keys) {
    const auto registers = [&](std::string_view name) {
      return loops_.allocate(name, DType::F32, {tile_.columns()}, Scope::Local);
    };
    const Buffer shift = registers("shift");
    const Buffer total = registers("total");
    Buffer correction = registers("correction");
    each_column([&](const Dim& column) {
      loops_.store(shift, {column}, read(maxima_, {panel.index, column}));
    });
    find_logits(panel, keys, shift);
    each_column([&](const Dim& column) {
      const Shape at = {panel.index, column};
      const Expr maximum = loops_.let("maximum", read(shift, {column}));
      // While every key is masked, the weights must be zeros rather than exp(inf - inf).
      loops_.store(shift, {column},
                   select(is_less(number(-kInfinity), maximum), maximum, number(0)));
      loops_.store(correction, {column}, exponential(read(maxima_, at) - read(shift, {column})));
      loops_.store(maxima_, at, maximum);
      loops_.store(total, {column}, number(0));
    });
    exponentiate(keys, shift, total);
    each_column([&](const Dim& column) {
      const Shape at = {panel.index, column};
      loops_.store(totals_, at,
                   read(totals_, at) * read(correction, {column}) + read(total, {column}));
    });
    return correction;
  }

  void weigh_values(const Panel& panel, const Keys& keys, const Buffer& correction) {
    const auto weigh = [&](const Tile& tile, const Dim& first) {
      Sums sums(loops_, tile, round_up(keys.count, kKeysInTurn), [&](int row, int vector) {
        const int column = vector * tile.lanes;
        return read(results_, {panel.index, first + row, column}) * read(correction, {column});
      });
      sums.add({[&](int row, const Dim& k) {
                  return kernel::load(values_, {keys.slot + k, first + row});
                },
                [&](int vector, const Dim& k) { return read(scores_, {k, vector * tile.lanes}); }});
      sums.store(results_, [&](int row) { return Shape{panel.index, first + row, 0}; });
    };
    const Dim tiles = summed_width() / tile_.rows;
    loops_.loop("tile", tiles, [&](const Dim& tile) {
      fetch_rows(a_.v, a_.width, panel, keys, tile, tiles);
      weigh(tile_, tile * tile_.rows);
    });
    const auto rest = static_cast<int>((summed_width() % tile_.rows).value());
    if (rest > 0) weigh(tile_.with_rows(rest), tiles * tile_.rows);
  }

  void end(const Panel& panel) {
    const int lanes = tile_.lanes;
    const Buffer rows = scratch("rows", {tile_.columns(), lanes});
    const auto locate = [&](const Dim& column) {
      return with(a_.query, panel.first_query + column);
    };
    const auto read_row = [&](const Dim& column, const Dim&) { return read(rows, {column, 0}); };
    const Dim queries = min(a_.query.size() - panel.first_query, tile_.columns());
    loops_.loop("square", ceil_div(a_.width.size(), lanes), [&](const Dim& square) {
      loops_.loop("vector", tile_.vectors, [&](const Dim& vector) {
        const std::vector<Expr> results = divide(panel, square * lanes, vector * lanes);
        for (int i = 0; i < lanes; ++i) loops_.store(rows, {vector * lanes + i, 0}, results[i]);
      });
      finish(loops_, {queries, a_.width, square * lanes, 1, lanes, locate, read_row},
             loops_.task().block().stores, a_.result);
    });
  }

  // For each of a vector of queries, a vector of its result from position `first` of the width on.
  std::vector<Expr> divide(const Panel& panel, const Dim& first, const Dim& column) {
    // The total is zero or NaN exactly when the softmax is NaN, or has no keys.
    const Expr total = loops_.let("total", read(totals_, {panel.index, column}));
    const Expr has_value =
        loops_.let("has_value",
                   a_.guarded ? is_less(number(0), total) : kernel::holds(less(0, a_.key.size())));
    const Expr factor = loops_.let("factor", number(1) / total);
    std::vector<Expr> vectors(tile_.lanes);
    for (int i = 0; i < tile_.lanes; ++i) {
      const Expr sum = read(results_, {panel.index, first + i, column});
      vectors[i] = select(has_value, sum * factor, number(0));
    }
    return transposed(loops_, std::move(vectors));
  }

  Attention a_;
  Tile tile_;  // Of keys by queries, and of the values' width by queries.
  Loops loops_;
  Bindings batch_;
  Buffer queries_, keys_, values_, scores_, results_, maxima_, totals_;
};

}  // namespace

std::optional<Scheduled> attention(const Task& task) {
  std::optional<Attention> found = find_attention(task.block());
  if (!found) return std::nullopt;
  for (const Expr& node : {found->scores, found->logit, found->result}) {
    if (node.type().dtype != DType::F32) return std::nullopt;
  }
  return AttentionWriter(task, *std::move(found)).write();
}

}  // namespace lissom::schedule::cpu
