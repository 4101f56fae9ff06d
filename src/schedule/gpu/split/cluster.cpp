#include "schedule/gpu/split/cluster.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kernel/walk.h"
#include "schedule/few_queries.h"

namespace lissom::schedule::split {

using kernel::Expr;
using kernel::Function;
using kernel::Reducer;
using kernel::Scope;

namespace {

constexpr int kFewestForThread = 4;  // Of the softmaxes that it merges, if there are so many.

// Only the GPUs for data centres allow more than 8.
int largest_cluster(const kernel::Target& target) {
  if (!target.has_clusters()) return 1;
  return target.architecture < 110 ? 16 : 8;
}

bool is_shared_by(const Attention& attention, const Dim& axis) {
  return !depends_on(attention.k, axis) && !depends_on(attention.v, axis);
}

Axes axes_where(const Attention& attention, bool are_queries) {
  Axes found;
  for (const Axes* axes : {&attention.batch, &attention.query}) {
    for (const Dim& axis : axes->indices) {
      if (is_shared_by(attention, axis) == are_queries) found.indices.push_back(axis);
    }
  }
  return found;
}

Softmax from_record(const Expr& sums, const Expr& pair) {
  return {sums, slice_lanes(pair, 0), slice_lanes(pair, 1)};
}

}  // namespace

Expr read_elements(Loops& loops, const Expr& factor, const Axes& along, const Dim& first,
                   Point point) {
  point.lanes = Lanes(kLanes);
  point.guard *= less(first, along.size());
  along.bind(first + point.lanes.index, point.axes);
  Expr value = Evaluator(loops, point).value(factor);
  if (as_access(factor)) return value;
  return loops.let("factor", select(point.guard, value, kernel::constant(value.type(), 0)));
}

Cluster::Cluster(Loops& loops, const Attention& attention, int most_queries)
    : loops_(loops),
      a_(attention),
      queries_(axes_where(a_, true)),
      count_(static_cast<int>(std::bit_ceil<uint64_t>(
          std::min<int64_t>(loops.task().estimate(queries_.size()), most_queries)))),
      width_(static_cast<int>(a_.width.size().value())) {
  const Axes groups = axes_where(a_, false);
  const Dim batches = ceil_div(queries_.size(), count_);
  const Dim clusters = groups.size() * batches;
  const int64_t likely = loops.task().estimate(clusters);
  // Two blocks fit a multiprocessor.
  while (blocks_ < largest_cluster(loops.target()) &&
         likely * blocks_ <= loops.target().multiprocessors) {
    blocks_ *= 2;
  }
  const Dim block = loops.grid_index("block", clusters * blocks_);
  thread_ = loops.thread_index(kWarps * kWarpSize);
  loops.kernel().cluster = blocks_;
  lane_ = thread_ % kWarpSize;
  rank_ = block % blocks_;
  warp_ = warp_of(loops, thread_);
  part_ = warp_ * blocks_ + rank_;  // A short cache is then read by many multiprocessors.
  first_query_ = loops.bind_index("batch", block / blocks_ % batches, batches) * count_;
  groups.bind(loops.bind_index("group", block / blocks_ / batches, groups.size()), group_);
  pin(loops, group_);

  records_ =
      loops.allocate("records", DType::F32, {kWarps, count_, width_ + kPiece}, Scope::Shared);
  in_block_ = stage(count_ * width_ / kPiece, kWarps);
  if (blocks_ == 1) {
    prepare_epilogue(in_block_.piece);
    return;
  }
  in_cluster_ = stage((in_block_.pieces + blocks_ - 1) / blocks_, blocks_);
  in_block_ = stage(in_cluster_.pieces * blocks_, kWarps);
  prepare_inbox();
  prepare_epilogue(rank_ * in_cluster_.pieces + in_cluster_.piece);
}

Cluster::Stage Cluster::stage(int pieces, int softmaxes) const {
  ensure(pieces <= kWarps * kWarpSize, "a block cannot merge {} pieces", pieces);
  const int most = std::min(kWarps * kWarpSize / pieces, softmaxes / kFewestForThread);
  const auto sharers = static_cast<int>(std::bit_floor<unsigned>(std::max(most, 1)));
  return {pieces, softmaxes, sharers, thread_ / sharers};
}

Point Cluster::point_of(const Dim& query) const {
  const Dim number = first_query_ + query;
  Point point = {.guard = less(query, count_) * less(number, queries_.size())};
  queries_.bind(loops_.bind_index("query", min(number, queries_.size() - 1), queries_.size()),
                point.axes);
  pin(loops_, point.axes);
  point.axes.insert(group_.begin(), group_.end());
  return point;
}

void Cluster::prepare_inbox() {
  inbox_ = loops_.allocate("inbox", DType::F32, {blocks_, in_cluster_.pieces, 2 * kPiece},
                           Scope::Shared);
  received_ = address(loops_.allocate("received", DType::U64, {1}, Scope::Shared, 8), {0});
  loops_.when(equal(thread_, 0), [&] {
    loops_.run("mbarrier_init", {received_}, {1});
    loops_.run("mbarrier_expect",
               {received_, kernel::size(product(inbox_->shape) * 4, DType::I32)});
    loops_.run("mbarrier_fence");
  });
  loops_.run("barrier");
  loops_.run("cluster_arrive");
}

void Cluster::prepare_epilogue(const Dim& piece) {
  result_ = point_of(piece / (width_ / kPiece));
  result_.lanes = Lanes(kPiece);
  a_.width.bind(piece % (width_ / kPiece) * kPiece + result_.lanes.index, result_.axes);
}

void Cluster::wait_for_inputs() {
  if (received_) loops_.run("cluster_wait");
  const bool is_short = loops_.task().is_decoder && blocks_ == largest_cluster(loops_.target());
  is_short ? release_and_wait(loops_) : loops_.wait_for_inputs();
}

void Cluster::give_sums(const Dim& query, const Dim& column, const Expr& piece) {
  loops_.store(records_, {warp_, query, column}, piece, less(query, count_) * less(column, width_));
}

void Cluster::give_total(const Dim& query, const Softmax& softmax, const Dim& guard) {
  loops_.store(records_, {warp_, query, width_}, kernel::join_lanes({softmax.top, softmax.total}),
               guard * less(query, count_));
}

void Cluster::merge(const Stage& stage, const Read& read, const Use& use) {
  loops_.when(less(warp_ * kWarpSize, stage.pieces * stage.sharers), [&] {
    std::vector<Softmax> own;
    Expr top;
    for (int first = 0; first < stage.softmaxes; first += stage.sharers) {
      own.push_back(read(first + thread_ % stage.sharers));
      top = top ? apply(Function::Max, {top, own.back().top}) : own.back().top;
    }
    top = across_lanes(loops_, Reducer::Max, top, 1, stage.sharers);
    Expr all = kernel::constant({DType::F32, kPiece + 1}, 0);
    for (const Softmax& each : own) {
      const Expr share = apply(Function::Exp, {each.top - top});
      all = fma(kernel::join_lanes({each.sums, each.total}), share, all);
    }
    all = across_lanes(loops_, Reducer::Sum, all, 1, stage.sharers);
    loops_.when(less(stage.piece, stage.pieces) * equal(thread_ % stage.sharers, 0),
                [&] { use({slice_lanes(all, 0, kPiece), top, slice_lanes(all, kPiece)}); });
  });
}

Softmax Cluster::read_record(const Dim& warp) {
  const Dim query = in_block_.piece / (width_ / kPiece);
  const Dim column = in_block_.piece % (width_ / kPiece) * kPiece;
  const Dim exists = less(query, count_);
  return from_record(loops_.let("sums", load(records_, {warp, query, column}, kPiece, exists)),
                     loops_.let("pair", load(records_, {warp, query, width_}, 2, exists)));
}

Softmax Cluster::read_inbox(const Dim& rank) {
  const Dim& piece = in_cluster_.piece;
  const Dim exists = less(piece, in_cluster_.pieces);
  return from_record(loops_.let("sums", load(inbox_, {rank, piece, 0}, kPiece, exists)),
                     loops_.let("pair", load(inbox_, {rank, piece, kPiece}, 2, exists)));
}

void Cluster::send(const Softmax& softmax) {
  const auto send_piece = [&](int column, const Expr& value) {
    loops_.run("store_remote",
               {address(inbox_, {rank_, in_block_.piece % in_cluster_.pieces, column}), value,
                received_, kernel::size(in_block_.piece / in_cluster_.pieces, DType::I32)});
  };
  send_piece(0, softmax.sums);
  send_piece(kPiece, kernel::shuffle({softmax.top, softmax.total}, {0, 1, 0, 1}));
}

void Cluster::store(const Softmax& softmax) {
  Evaluator epilogue(loops_, result_);
  epilogue.provide(a_.result, softmax_quotient(a_, softmax.sums, softmax.total));
  epilogue.store_results();
}

void Cluster::merge_and_store() {
  loops_.run("barrier");
  merge(in_block_, std::bind_front(&Cluster::read_record, this),
        std::bind_front(received_ ? &Cluster::send : &Cluster::store, this));
  if (!received_) return;
  loops_.run("mbarrier_wait", {received_, kernel::size(0, DType::I32)});
  merge(in_cluster_, std::bind_front(&Cluster::read_inbox, this),
        std::bind_front(&Cluster::store, this));
}

}  // namespace lissom::schedule::split
