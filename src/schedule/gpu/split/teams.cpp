// A team of lanes takes one key at a time, with 8 elements for each lane, and keeps a softmax of
// its own for each query. The teams of a warp merge theirs by shuffles.
#include <algorithm>
#include <bit>
#include <limits>

#include "kernel/intrinsics.h"
#include "schedule/generic.h"
#include "schedule/gpu/split/cluster.h"

namespace lissom::schedule::split {
namespace {

using kernel::Expr;
using kernel::Function;
using kernel::Reducer;

constexpr int kMostQueries = 4;
constexpr int kMostFetchedKeys = 4096;

Expr exponential(const Expr& x) { return apply(Function::Exp, {x}); }

class TeamWriter {
 public:
  TeamWriter(const Task& task, const Attention& attention)
      : a_(attention),
        loops_(task, "attention_split"),
        cluster_(loops_, a_, kMostQueries),
        team_(static_cast<int>(std::bit_ceil<uint64_t>(
            std::max(a_.depth.size().value(), a_.width.size().value()) / kLanes))),
        at_once_(cluster_.queries() == kMostQueries ? 2 : 4),
        state_(loops_.allocate("state", DType::F32, {cluster_.queries(), kLanes + 2},
                               kernel::Scope::Local)) {}

  Scheduled write() && {
    loops_.kernel().occupancy = 2;
    for (int i = 0; i < cluster_.queries(); ++i) {
      queries_.push_back({cluster_.point_of(i).axes});
      keep(i,
           {kernel::constant({DType::F32, kLanes}, 0),
            kernel::constant({}, std::numeric_limits<float>::lowest()), kernel::constant({}, 0)});
    }
    if (loops_.target().has_dependent_launch()) {
      prefetch(a_.k, a_.depth);
      prefetch(a_.v, a_.width);
    }
    cluster_.wait_for_inputs();

    for (Query& query : queries_) query.terms = read(a_.q, a_.depth, query.axes, 1);
    const Dim keys = a_.key.size() - cluster_.part() * teams();  // From the warp's first on.
    loops_.loop("step", max(ceil_div(keys, at_once_ * stride()), 0),
                [&](const Dim& step) { take_step(step * at_once_); });
    for (int i = 0; i < cluster_.queries(); ++i) give(i);
    cluster_.merge_and_store();
    return std::move(loops_).finish();
  }

 private:
  struct Query {
    Bindings axes;
    Expr terms;
  };

  // What a team has asked for of one key.
  struct Key {
    Dim exists;
    Expr k, v;
    std::vector<Evaluator> hooks;  // By query.
  };

  int teams() const { return kWarpSize / team_; }
  int stride() const { return cluster_.parts() * teams(); }

  // Most of a cache is older than the previous kernel, and has long left the second-level cache.
  void prefetch(const Expr& factor, const Axes& along) {
    const auto access = as_access(factor);
    if (!access || access->condition != 1 || access->buffer->alignment < 16) return;
    const Dim length = along.size();
    const bool is_one_run = stride_of(access->offset, along.indices[0]) == 1 &&
                            stride_of(access->offset, a_.key.indices[0]) == length;
    Bindings at = cluster_.group();
    const Dim share = ceil_div(a_.key.size(), cluster_.parts());
    a_.key.bind(cluster_.part() * share, at);
    along.bind(0, at);
    const Dim first = substitute(access->offset, at);
    if (!is_one_run || !is_multiple(first, kLanes)) return;
    const Dim count = min(a_.key.size() - cluster_.part() * share,
                          min(share, kMostFetchedKeys / cluster_.parts()));
    loops_.when(equal(cluster_.lane(), 0) * less(0, count), [&] {
      loops_.run("bulk_prefetch",
                 {address(loops_.flat(access->buffer), {first}),
                  kernel::size(count * length * size_of(access->buffer->dtype), DType::I32)});
    });
  }

  Softmax state(int query) {
    return {loops_.let("sums", load(state_, {query, 0}, kLanes)),
            loops_.let("top", load(state_, {query, kLanes})),
            loops_.let("total", load(state_, {query, kLanes + 1}))};
  }

  void keep(int query, const Softmax& softmax) {
    loops_.store(state_, {query, 0},
                 kernel::join_lanes({softmax.sums, softmax.top, softmax.total}));
  }

  // The thread's elements, or zeros if it has none.
  Expr read(const Expr& factor, const Axes& along, Bindings at, const Dim& exists) {
    return read_elements(loops_, factor, along, cluster_.lane() % team_ * kLanes,
                         {.axes = std::move(at), .guard = exists});
  }

  Key request(const Dim& turn) {
    const Dim key = turn * stride() + cluster_.part() * teams() + cluster_.lane() / team_;
    const Dim exists = less(key, a_.key.size());
    Bindings at = cluster_.group();
    a_.key.bind(key, at);
    Key result = {exists, read(a_.k, a_.depth, at, exists), read(a_.v, a_.width, at, exists)};
    for (Query query : queries_) {
      a_.key.bind(key, query.axes);
      result.hooks.emplace_back(loops_, Point{query.axes, {}, exists}).preload(a_.logit, false);
    }
    return result;
  }

  Expr logit_of(int query, Key& key) {
    const Expr products = cast(queries_[query].terms, DType::F32) * cast(key.k, DType::F32);
    const Expr own = reduce_lanes(loops_, Reducer::Sum, products);
    key.hooks[query].provide(a_.scores, across_lanes(loops_, Reducer::Sum, own, 1, team_));
    return loops_.let(
        "logit", select(key.exists, key.hooks[query].value(a_.logit), identity(Reducer::Max, {})));
  }

  void add(int query, std::vector<Key>& keys) {
    const Softmax old = state(query);
    std::vector<Expr> logits;
    Expr top = old.top;
    for (Key& key : keys) {
      top =
          loops_.let("top", apply(Function::Max, {top, logits.emplace_back(logit_of(query, key))}));
    }
    const Expr shrink = loops_.let("shrink", exponential(old.top - top));
    Softmax now = {old.sums * shrink, top, old.total * shrink};
    for (size_t i = 0; i < keys.size(); ++i) {
      const Expr weight = loops_.let("weight", exponential(logits[i] - top));
      now = {fma(weight, cast(keys[i].v, DType::F32), now.sums), top, now.total + weight};
    }
    keep(query, now);
  }

  // All loads come first. A short cache needs only the first few keys, and skips the rest.
  void take_step(const Dim& first_turn) {
    std::vector<Key> keys;
    keys.reserve(at_once_);
    const auto take = [&](int count) {
      keys.clear();
      for (int i = 0; i < count; ++i) keys.push_back(request(first_turn + i));
      for (int query = 0; query < cluster_.queries(); ++query) add(query, keys);
    };
    const std::function<void(int)> take_up_to = [&](int count) {
      const Dim middle = (first_turn + count / 2) * stride() + cluster_.part() * teams();
      loops_.when(
          count == 1 ? 1 : less(middle, a_.key.size()), [&] { take(count); },
          [&] { take_up_to(count / 2); });
    };
    take_up_to(at_once_);
  }

  void give(int query) {
    const Softmax own = state(query);
    const Expr top = across_lanes(loops_, Reducer::Max, own.top, team_, kWarpSize);
    const Expr share = loops_.let("share", exponential(own.top - top));
    const Expr all = across_lanes(
        loops_, Reducer::Sum, kernel::join_lanes({own.sums, own.total}) * share, team_, kWarpSize);
    for (const int first : {0, kPiece}) {
      cluster_.give_sums(query, cluster_.lane() * kLanes + first, slice_lanes(all, first, kPiece));
    }
    cluster_.give_total(query, {.top = top, .total = slice_lanes(all, kLanes)},
                        equal(cluster_.lane(), 0));
  }

  const Attention& a_;
  Loops loops_;
  Cluster cluster_;
  int team_;     // Lanes.
  int at_once_;  // Keys whose loads a team has in flight, in the registers that queries leave.
  kernel::Buffer state_;
  std::vector<Query> queries_;
};

}  // namespace

Scheduled write_with_teams(const Task& task, const Attention& attention) {
  return TeamWriter(task, attention).write();
}

}  // namespace lissom::schedule::split
