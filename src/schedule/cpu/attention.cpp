// Attention that meets the keys a block at a time, and corrects its running softmax as it goes.
//
// Everything is computed transposed, with queries along the lanes. The softmax then needs no work
// across lanes, and only the task's own queries and results are ever transposed.
#include <algorithm>
#include <limits>

#include "schedule/cpu/hooks.h"
#include "schedule/cpu/templates.h"
#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Scope;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A block's keys, values and scores should stay in or near the first-level cache.
constexpr int kTilesOfKeys = 12;
// A task copies all keys and values, which many queries must pay for.
constexpr int64_t kLeastQueries = 64;
constexpr int64_t kMostQueries = 256;
constexpr int64_t kWantedTasks = 48;
constexpr int kPanelsThatFetch = 2;
constexpr int64_t kLongestFetchedRow = 256;

Dim round_up(const Dim& size, int multiple) { return ceil_div(size, multiple) * multiple; }

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return kernel::apply(Function::Select, {condition, then, otherwise});
}

Expr is_less(const Expr& a, const Expr& b) { return kernel::apply(Function::Less, {a, b}); }

Expr exponential(const Expr& x) { return kernel::apply(Function::Exp, {x}); }

class AttentionWriter {
 public:
  AttentionWriter(const Task& task, Attention attention)
      : a_(std::move(attention)),
        tile_(choose_tile(task.target, likely(task, a_.query))),
        value_tile_(fit_rows(tile_, likely(task, a_.width))),
        block_keys_(kTilesOfKeys * tile_.rows),
        loops_(task, "attention") {}

  Scheduled write() && {
    const Dim all_panels = ceil_div(a_.query.size(), tile_.columns());
    const int64_t most_panels = panels_in_task();
    const Dim parts = ceil_div(all_panels, most_panels);
    const Dim part = loops_.grid_index("part", parts);
    a_.batch.bind(loops_.grid_index("batch", a_.batch.size()), batch_);
    allocate(most_panels);

    const Run panels(loops_, all_panels, parts, part);
    const auto each_panel = [&](const std::function<void(const Panel&)>& body) {
      loops_.loop("panel", panels.count, [&](const Dim& panel) {
        body({panel, (panels.first + panel) * tile_.columns()});
      });
    };
    fetch_rows(a_.q, a_.query, a_.depth, panels.first * tile_.columns(),
               panels.count * tile_.columns());
    each_panel([&](const Panel& panel) { begin(panel); });
    loops_.loop("block", ceil_div(a_.key.size(), block_keys_), [&](const Dim& block) {
      const Dim first = block * block_keys_;
      const Keys keys = {first, loops_.bind("keys", min(a_.key.size() - first, block_keys_))};
      copy_rows(a_.k, a_.depth, keys, round_up(keys.count, tile_.rows), keys_);
      copy_rows(a_.v, a_.width, keys, keys.count, values_);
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
    Dim first_query;
  };
  struct Keys {
    Dim first;
    Dim count;
  };

  int64_t panels_in_task() const {
    const int64_t all = likely(loops_.task(), a_.query) * likely(loops_.task(), a_.batch);
    return divide_up(std::clamp(all / kWantedTasks, kLeastQueries, kMostQueries), tile_.columns());
  }

  void allocate(int64_t panels) {
    const auto scratch = [&](std::string_view name, Shape shape) {
      return loops_.allocate(name, DType::F32, std::move(shape), Scope::Shared);
    };
    const int columns = tile_.columns();
    const Dim width = round_up(a_.width.size(), value_tile_.rows);
    queries_ = scratch("queries", {panels, a_.depth.size(), columns});
    keys_ = scratch("keys", {block_keys_, round_up(a_.depth.size(), tile_.lanes)});
    values_ = scratch("values", {block_keys_, round_up(width, tile_.lanes)});
    scores_ = scratch("scores", {block_keys_ + 1, columns});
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

  // Rows lie far apart, so the processor would wait for each in turn.
  void fetch_rows(const Expr& factor, const Axes& rows, const Axes& along, const Dim& first,
                  const Dim& count) {
    const std::optional<Access> access = as_access(factor);
    const std::optional<int64_t> length = along.size().constant();
    if (!access || !length) return;
    loops_.loop("row", min(count, rows.size() - first), [&](const Dim& row) {
      Bindings at = with(rows, first + row);
      along.bind(0, at);
      prefetch(loops_, loops_.flat(access->buffer), substitute(access->offset, at),
               std::min(*length, kLongestFetchedRow));
    });
  }

  void begin(const Panel& panel) {
    loops_.loop("column", tile_.columns(), [&](const Dim& column) {
      // Queries past the end repeat the last one.
      const Dim query = loops_.bind_index(
          "query", min(panel.first_query + column, a_.query.size() - 1), a_.query.size());
      loops_.loop("depth", a_.depth.size(), [&](const Dim& depth) {
        Bindings at = with(a_.query, query);
        a_.depth.bind(depth, at);
        const Expr element = Evaluator(loops_, {at}).value(a_.q);
        loops_.store(queries_, {panel.index, depth, column}, kernel::cast(element, DType::F32));
      });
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
        loops_.store(to, {key, first}, kernel::cast(elements, DType::F32));
      });
    });
  }

  void score(const Panel& panel, const Keys& keys) {
    loops_.loop("tile", ceil_div(keys.count, tile_.rows), [&](const Dim& tile) {
      const Dim first = tile * tile_.rows;
      // The panels take turns to fetch the next block.
      loops_.when(equal(tile % kPanelsThatFetch, panel.index), [&] {
        const Dim ahead = keys.first + block_keys_ + first;
        fetch_rows(a_.k, a_.key, a_.depth, ahead, tile_.rows);
        fetch_rows(a_.v, a_.key, a_.width, ahead, tile_.rows);
      });
      Sums sums(loops_, tile_, a_.depth.size());
      sums.add({[&](int row, const Dim& k) { return kernel::load(keys_, {first + row, k}); },
                [&](int vector, const Dim& k) {
                  return read(queries_, {panel.index, k, vector * tile_.lanes});
                }});
      sums.store(scores_, [&](int row) { return Shape{first + row, 0}; });
    });
  }

  // Turns scores into logits in place, and raises `maximum` to them.
  void find_logits(const Panel& panel, const Keys& keys, const Buffer& maximum) {
    loops_.loop("key", keys.count, [&](const Dim& key) {
      each_column([&](const Dim& column) {
        Evaluator hook(loops_, vector_along(a_.query, panel.first_query + column, tile_.lanes,
                                            with(a_.key, keys.first + key)));
        hook.provide(a_.scores, loops_.let("score", read(scores_, {key, column})));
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
    const int columns = tile_.columns();
    const int together = tile_.vectors <= 2 ? 2 : 1;
    const auto row = [&](const Buffer& buffer, Shape at) {
      return kernel::load(buffer, std::move(at), columns);
    };
    // This row fills up the last step, and gets weights of zero.
    loops_.store(scores_, {keys.count, 0}, kernel::constant({DType::F32, columns}, -kInfinity));
    loops_.loop("keys", ceil_div(keys.count, together), [&](const Dim& step) {
      std::vector<Expr> logits(together);
      for (int i = 0; i < together; ++i) {
        logits[i] = row(scores_, {step * together + i, 0}) - row(shift, {0});
      }
      const Expr all = loops_.let("weights", exponential(kernel::join_lanes(logits)));
      Expr sum = row(total, {0});
      for (int i = 0; i < together; ++i) {
        const Expr weights = kernel::slice_lanes(all, i * columns, columns);
        loops_.store(scores_, {step * together + i, 0}, weights);
        sum = sum + weights;
      }
      loops_.store(total, {0}, sum);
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
    loops_.loop("tile", results_->shape[1] / value_tile_.rows, [&](const Dim& tile) {
      const Dim first = tile * value_tile_.rows;
      Sums sums(loops_, value_tile_, keys.count, [&](int row, int vector) {
        const int column = vector * tile_.lanes;
        return read(results_, {panel.index, first + row, column}) * read(correction, {column});
      });
      sums.add(
          {[&](int row, const Dim& k) { return kernel::load(values_, {k, first + row}); },
           [&](int vector, const Dim& k) { return read(scores_, {k, vector * tile_.lanes}); }});
      sums.store(results_, [&](int row) { return Shape{panel.index, first + row, 0}; });
    });
  }

  void end(const Panel& panel) {
    const auto locate = [&](const Dim& column) {
      return with(a_.query, panel.first_query + column);
    };
    const Dim queries = min(a_.query.size() - panel.first_query, tile_.columns());
    loops_.loop("vector", ceil_div(a_.width.size(), tile_.lanes), [&](const Dim& vector) {
      const Dim first = vector * tile_.lanes;
      const auto read = [&](const Dim& column, const Dim&) { return result(panel, column, first); };
      finish(loops_, {queries, a_.width, first, 1, tile_.lanes, locate, read},
             loops_.task().block().stores, a_.result);
    });
  }

  // A vector of one query's result, from position `first` of the width on.
  Expr result(const Panel& panel, const Dim& column, const Dim& first) {
    std::vector<Expr> lanes;
    for (int lane = 0; lane < tile_.lanes; ++lane) {
      const Dim width = min(first + lane, results_->shape[1] - 1);
      lanes.push_back(kernel::load(results_, {panel.index, width, column}));
    }
    // The total is zero or NaN exactly when the softmax is NaN, or has no keys.
    const Expr total = loops_.let("total", kernel::load(totals_, {panel.index, column}));
    const Expr has_value = a_.guarded ? is_less(kernel::constant(total.type(), 0), total)
                                      : kernel::size(less(0, a_.key.size()), DType::Bool);
    return select(has_value, kernel::join_lanes(lanes) / total, number(0));
  }

  Attention a_;
  Tile tile_;        // Of keys by queries.
  Tile value_tile_;  // Of the values' width by queries.
  int block_keys_;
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
