// A cluster takes one query. A team of lanes takes one key at a time, with 8 elements for each
// lane, and keeps a softmax of its own. The teams of a warp merge theirs by shuffles and send them
// to the cluster's first block, which merges those. No grid depends on the number of keys.
#include <algorithm>
#include <bit>
#include <limits>

#include "kernel/intrinsics.h"
#include "schedule/evaluator.h"
#include "schedule/few_queries.h"
#include "schedule/generic.h"
#include "schedule/gpu/gemv/gemv.h"

namespace lissom::schedule::gpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Reducer;
using kernel::Scope;

constexpr int kWarpSize = 32;
constexpr int kWarps = 8;
constexpr int kLanes = 8;  // Elements of a key that a thread has.
constexpr int kPiece = 4;  // Elements of the result that are sent or merged together.
constexpr int kLargestCluster = 8;
constexpr int kMostFetchedKeys = 4096;
constexpr int64_t kMostQueries = 4;

Expr exponential(const Expr& x) { return apply(Function::Exp, {x}); }

class SplitWriter {
 public:
  SplitWriter(const Task& task, Attention attention)
      : a_(std::move(attention)),
        loops_(task, "attention_split"),
        rows_(a_.batch),
        width_(static_cast<int>(a_.width.size().value())),
        team_(static_cast<int>(
            std::bit_ceil<uint64_t>(std::max<int64_t>(a_.depth.size().value(), width_) / kLanes))),
        at_once_(is_half(a_.k.type().dtype) ? 8 : 4) {
    rows_.indices.insert(rows_.indices.end(), a_.query.indices.begin(), a_.query.indices.end());
    const int64_t rows = task.estimate(rows_.size());
    while (task.target.has_clusters() && cluster_ < kLargestCluster &&
           rows * cluster_ * 2 <= task.target.multiprocessors) {
      cluster_ *= 2;
    }
  }

  Scheduled write() && {
    place_thread();
    prepare_merge();
    state_ = loops_.allocate("state", DType::F32, {kLanes + 2}, Scope::Local);
    // The top stays finite, so that hidden keys get weights of 0 and not NaN.
    keep({kernel::constant({DType::F32, kLanes}, 0),
          kernel::constant({}, std::numeric_limits<float>::lowest()), kernel::constant({}, 0)});
    if (loops_.target().has_dependent_launch()) {
      prefetch(a_.k, a_.depth);
      prefetch(a_.v, a_.width);
    }
    loops_.wait_for_inputs();

    const Expr query = read(a_.q, a_.depth, at_, 1);
    const Dim keys = a_.key.size() - part_ * teams();  // From the warp's first on.
    loops_.loop("step", max(ceil_div(keys, at_once_ * stride()), 0),
                [&](const Dim& step) { take_step(query, step * at_once_); });
    send(across(state(), team_, kWarpSize));
    loops_.when(equal(rank_, 0), [&] { merge(); });
    return std::move(loops_).finish();
  }

 private:
  struct Softmax {
    Expr sums;
    Expr top;
    Expr total;
  };

  // What a team has asked for of one key.
  struct Key {
    Dim exists;
    Expr k, v;
    Evaluator hook;
  };

  int teams() const { return kWarpSize / team_; }
  int parts() const { return cluster_ * kWarps; }
  int stride() const { return parts() * teams(); }

  void run(std::string_view name, std::vector<Expr> operands = {},
           std::vector<int> immediates = {}) {
    loops_.run(kernel::intrinsic(name, std::move(operands), std::move(immediates)));
  }

  void place_thread() {
    const Dim block = loops_.grid_index("block", rows_.size() * cluster_);
    thread_ = loops_.thread_index(kWarps * kWarpSize);
    loops_.kernel().cluster = cluster_;
    loops_.kernel().occupancy = 2;
    rank_ = block % cluster_;
    rows_.bind(loops_.bind_index("row", block / cluster_, rows_.size()), at_);
    for (auto& [axis, value] : at_) {
      if (value.is_constant() || !loops_.target().has_dependent_launch()) continue;
      const Expr pinned = kernel::intrinsic("pin", {kernel::size(value, DType::I32)});
      value = loops_.bind_index("place", pinned, axis.extent());
    }
    // The shuffle tells the device's compiler that all lanes agree, so it branches without masks.
    const Expr part = kernel::size(rank_ * kWarps + thread_ / kWarpSize, DType::I32);
    part_ = loops_.bind_index("part", kernel::intrinsic("shuffle_from", {part}, {0}), parts());
  }

  // A part's record has its sums, and then a piece with its top and its total.
  void prepare_merge() {
    records_ = loops_.allocate("records", DType::F32, {parts(), width_ + kPiece}, Scope::Shared);
    if (cluster_ == 1) return;
    received_ = address(loops_.allocate("received", DType::U64, {1}, Scope::Shared, 8), {0});
    loops_.when(equal(thread_, 0), [&] {
      run("mbarrier_init", {received_}, {1});
      run("mbarrier_expect", {received_, kernel::size(product(records_->shape) * 4, DType::I32)});
      run("mbarrier_fence");
    });
    run("barrier");
    run("cluster_arrive");
    run("cluster_wait");
  }

  // Most of a cache is older than the previous kernel, and has long left the second-level cache.
  void prefetch(const Expr& factor, const Axes& along) {
    const auto access = as_access(factor);
    if (!access || access->condition != 1 || access->buffer->alignment < 16) return;
    const Dim length = along.size();
    const bool is_one_run = stride_of(access->offset, along.indices[0]) == 1 &&
                            stride_of(access->offset, a_.key.indices[0]) == length;
    Bindings at = at_;
    const Dim share = ceil_div(a_.key.size(), parts());
    a_.key.bind(part_ * share, at);
    along.bind(0, at);
    const Dim first = substitute(access->offset, at);
    if (!is_one_run || !is_multiple(first, kLanes)) return;
    const Dim count = min(a_.key.size() - part_ * share, min(share, kMostFetchedKeys / parts()));
    loops_.when(equal(thread_ % kWarpSize, 0) * less(0, count), [&] {
      run("bulk_prefetch",
          {address(loops_.flat(access->buffer), {first}),
           kernel::size(count * length * size_of(access->buffer->dtype), DType::I32)});
    });
  }

  Softmax state() {
    return {loops_.let("sums", load(state_, {0}, kLanes)),
            loops_.let("top", load(state_, {kLanes})),
            loops_.let("total", load(state_, {kLanes + 1}))};
  }

  void keep(const Softmax& softmax) {
    loops_.store(state_, {0}, kernel::join_lanes({softmax.sums, softmax.top, softmax.total}));
  }

  // The thread's elements, or zeros if it has none.
  Expr read(const Expr& factor, const Axes& along, Bindings at, const Dim& exists) {
    const Dim first = thread_ % team_ * kLanes;
    Point point = {std::move(at), Lanes(kLanes), exists * less(first, along.size())};
    along.bind(first + point.lanes.index, point.axes);
    Expr value = Evaluator(loops_, point).value(factor);
    if (as_access(factor)) return value;
    return loops_.let("factor",
                      apply(Function::Select, {kernel::size(point.guard, DType::Bool), value,
                                               kernel::constant(value.type(), 0)}));
  }

  Key request(const Dim& turn) {
    const Dim first = turn * stride() + part_ * teams();
    const Dim key = first + thread_ % kWarpSize / team_;
    const Dim exists = less(key, a_.key.size());
    Bindings at = at_;
    a_.key.bind(key, at);
    Key result = {exists, read(a_.k, a_.depth, at, exists), read(a_.v, a_.width, at, exists),
                  Evaluator(loops_, {at, {}, exists})};
    result.hook.preload(a_.logit, false);
    return result;
  }

  Expr combined(Reducer reducer, Expr value, int first_mask, int end_mask) {
    value = loops_.let("own", value);
    for (int mask = first_mask; mask < end_mask; mask *= 2) {
      const Expr other = loops_.let("other", kernel::intrinsic("shuffle_xor", {value}, {mask}));
      value = loops_.let("both", combine(reducer, value, other));
    }
    return value;
  }

  Expr logit_of(const Expr& query, Key& key) {
    const Expr products = cast(query, DType::F32) * cast(key.k, DType::F32);
    key.hook.provide(
        a_.scores, combined(Reducer::Sum, reduce_lanes(loops_, Reducer::Sum, products), 1, team_));
    return loops_.let(
        "logit", apply(Function::Select, {kernel::size(key.exists, DType::Bool),
                                          key.hook.value(a_.logit), identity(Reducer::Max, {})}));
  }

  void add(const Expr& query, std::vector<Key>& keys) {
    const Softmax old = state();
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
    keep(now);
  }

  // All loads come first. A short cache needs only the first few keys, and skips the rest.
  void take_step(const Expr& query, const Dim& first_turn) {
    constexpr int kAlways = 2;
    std::vector<Key> keys;
    keys.reserve(at_once_);
    const auto take = [&](int count) {
      keys.clear();
      for (int i = 0; i < count; ++i) keys.push_back(request(first_turn + i));
      add(query, keys);
    };
    const std::function<void(int)> take_up_to = [&](int count) {
      const Dim middle = (first_turn + count / 2) * stride() + part_ * teams();
      loops_.when(
          count <= kAlways ? 1 : less(middle, a_.key.size()), [&] { take(count); },
          [&] { take_up_to(count / 2); });
    };
    take_up_to(at_once_);
  }

  // Merges the softmaxes of the lanes that differ in those bits.
  Softmax across(const Softmax& own, int first_mask, int end_mask) {
    const Expr top = combined(Reducer::Max, own.top, first_mask, end_mask);
    const Expr share = loops_.let("share", exponential(own.top - top));
    const int lanes = own.sums.type().lanes;
    const Expr all = combined(Reducer::Sum, kernel::join_lanes({own.sums, own.total}) * share,
                              first_mask, end_mask);
    return {slice_lanes(all, 0, lanes), top, slice_lanes(all, lanes)};
  }

  void send(const Softmax& softmax) {
    const auto send_piece = [&](const Dim& column, const Expr& piece) {
      if (!received_) return loops_.store(records_, {part_, column}, piece);
      run("store_remote",
          {address(records_, {part_, column}), piece, received_, kernel::size(0, DType::I32)});
    };
    const Dim lane = thread_ % kWarpSize;
    loops_.when(less(lane * kLanes, width_), [&] {
      for (const int first : {0, kPiece}) {
        send_piece(lane * kLanes + first, slice_lanes(softmax.sums, first, kPiece));
      }
    });
    loops_.when(equal(lane, 0), [&] {
      send_piece(width_, kernel::shuffle({softmax.top, softmax.total}, {0, 1, 0, 1}));
    });
  }

  // A few neighbouring threads take a piece of the result, and share out the parts.
  void merge() {
    received_ ? run("mbarrier_wait", {received_, kernel::size(0, DType::I32)}) : run("barrier");
    const int pieces = team_ * kLanes / kPiece;
    const int sharers =
        std::min({kWarps * kWarpSize / pieces, std::max(parts() / 4, 1), kWarpSize});
    const Dim column = thread_ / sharers * kPiece;
    const Dim exists = less(column, width_);
    std::vector<Softmax> own;
    Expr top;
    for (int first = 0; first < parts(); first += sharers) {
      const Dim part = first + thread_ % sharers;
      const Expr pair = loops_.let("pair", load(records_, {part, width_}, 2));
      own.push_back({loops_.let("sums", load(records_, {part, column}, kPiece, exists)),
                     slice_lanes(pair, 0), slice_lanes(pair, 1)});
      top = top ? apply(Function::Max, {top, own.back().top}) : own.back().top;
    }
    top = combined(Reducer::Max, top, 1, sharers);
    Expr all = kernel::constant({DType::F32, kPiece + 1}, 0);
    for (const Softmax& part : own) {
      all = fma(kernel::join_lanes({part.sums, part.total}), exponential(part.top - top), all);
    }
    all = combined(Reducer::Sum, all, 1, sharers);

    loops_.when(exists * equal(thread_ % sharers, 0), [&] {
      Point point = {at_, Lanes(kPiece)};
      a_.width.bind(column + point.lanes.index, point.axes);
      Evaluator epilogue(loops_, point);
      epilogue.provide(a_.result,
                       softmax_quotient(a_, slice_lanes(all, 0, kPiece), slice_lanes(all, kPiece)));
      epilogue.store_results();
    });
  }

  Attention a_;
  Loops loops_;
  Axes rows_;  // The batch and the queries.
  int width_;
  int team_;     // Lanes.
  int at_once_;  // Keys whose loads a team has in flight.
  int cluster_ = 1;
  Bindings at_;
  Dim thread_;
  Dim rank_;
  Dim part_;  // The warp's number in the cluster.
  Buffer state_;
  Buffer records_;
  Expr received_;  // The mbarrier that counts a cluster's records.
};

}  // namespace

std::optional<Scheduled> split_attention(const Task& task) {
  if (task.target.device != DeviceKind::Cuda) return std::nullopt;
  std::optional<Attention> found = find_attention_for_few(task, kMostQueries);
  if (!found) return std::nullopt;
  return SplitWriter(task, *std::move(found)).write();
}

}  // namespace lissom::schedule::gpu
