// Few queries are fewer than the threads, and each reads a whole cache. So the keys are cut into
// parts. One launch leaves each part's weighted values, its largest logit and the total of its
// weights in the scratch, and a second merges them. A task takes one part for all the heads that
// share its keys.
#include <algorithm>
#include <bit>
#include <limits>

#include "kernel/walk.h"
#include "kernel/work.h"
#include "schedule/cpu/decoding.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/tile.h"
#include "schedule/few_queries.h"
#include "schedule/generic.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Reducer;
using kernel::Scope;

constexpr int64_t kMostQueries = 4;
constexpr int64_t kWantedTasks = 3 * kManyThreads;
constexpr int64_t kMostHeads = 16;
// So many keys share a step of the running softmax, and stay in the cache from head to head.
constexpr int kSegment = 64;

struct Split {
  Attention a;
  Axes groups;
  Axes heads;  // Of a group.
  int lanes;
  int depth_vectors;
  int width_vectors;
  int64_t parts;

  Dim rows() const { return groups.size() * heads.size(); }
  Bindings axes_of(const Dim& group, const Dim& head) const {
    Bindings at;
    groups.bind(group, at);
    heads.bind(head, at);
    return at;
  }
  kernel::Type vector() const { return {DType::F32, lanes}; }
  // A part's record has its sums, then a vector of its top, then one that adds up to its total.
  int64_t record() const { return int64_t{width_vectors + 2} * lanes; }
  Dim place(const Dim& row, const Dim& part, int vector) const {
    return (row * parts + part) * record() + vector * lanes;
  }
  Dim scratch() const { return rows() * parts * record(); }
};

// Lane i of the result is the sum of the lanes of vector i.
Expr sum_each(Loops& loops, std::vector<Expr> vectors) {
  const auto lanes = static_cast<int>(vectors.size());
  for (int bit = 1; bit < lanes; bit *= 2) {
    std::vector<int> low(lanes);
    std::vector<int> high(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      low[lane] = (lane & bit) == 0 ? lane : lanes + lane - bit;
      high[lane] = low[lane] + bit;
    }
    for (int i = 0; i < lanes; i += 2 * bit) {
      const std::vector<Expr> pair = {vectors[i], vectors[i + bit]};
      vectors[i] = loops.let("sums", kernel::shuffle(pair, low) + kernel::shuffle(pair, high));
    }
  }
  return vectors[0];
}

class PartWriter {
 public:
  PartWriter(const Task& task, const Split& split)
      : s_(split), a_(split.a), loops_(task, "attention_split") {}

  Scheduled write() && {
    part_ = loops_.grid_index("part", s_.parts);
    group_ = loops_.grid_index("group", s_.groups.size());
    scratch_ = loops_.scratch(s_.scratch(), Scope::Output);
    const Dim heads = s_.heads.size();
    records_ = loops_.allocate("records", DType::F32, {heads, s_.record()}, Scope::Local);
    weights_ = loops_.allocate("weights", DType::F32, {heads, kSegment}, Scope::Local);
    const Run own(loops_, ceil_div(a_.key.size(), s_.lanes), s_.parts, part_);
    const Dim end = loops_.bind("end", min((own.first + own.count) * s_.lanes, a_.key.size()));

    each_head(&PartWriter::start);
    loops_.loop("segment", ceil_div(own.count, kSegment / s_.lanes), [&](const Dim& segment) {
      first_ = loops_.bind_index("first", own.first * s_.lanes + segment * kSegment, a_.key.size());
      count_ = loops_.bind("count", min(end - first_, kSegment));
      // Each stage waits for the one before, so the processor overlaps the heads of one stage.
      each_head(&PartWriter::find_logits);
      each_head(&PartWriter::soften);
      each_head(&PartWriter::weigh);
    });
    each_head(&PartWriter::finish);
    return std::move(loops_).finish();
  }

 private:
  void each_head(void (PartWriter::*stage)()) {
    loops_.loop("head", s_.heads.size(), [&](const Dim& head) {
      head_ = head;
      (this->*stage)();
    });
  }

  void each_block(const std::function<void(const Dim& first)>& body) {
    loops_.loop("block", ceil_div(count_, s_.lanes),
                [&](const Dim& block) { body(block * s_.lanes); });
  }

  int top() const { return s_.width_vectors; }
  int total() const { return s_.width_vectors + 1; }
  Expr get(int vector) const { return load(records_, {head_, vector * s_.lanes}, s_.lanes); }
  void set(int vector, const Expr& value) {
    loops_.store(records_, {head_, vector * s_.lanes}, value);
  }

  Expr read(const Expr& factor, const Axes& along, int vector, Bindings at) {
    const Lanes lanes(s_.lanes);
    along.bind(vector * s_.lanes + lanes.index, at);
    return loops_.let("factor", cast(Evaluator(loops_, {at, lanes}).value(factor), DType::F32));
  }

  Bindings at_key(const Dim& in_segment) {
    Bindings at = s_.axes_of(group_, head_);
    a_.key.bind(loops_.bind_index("key", first_ + in_segment, a_.key.size()), at);
    return at;
  }

  // The heads share the fetching of a segment's worth of a factor, from that key on.
  void fetch(const Expr& factor, const Axes& along, const Dim& first_key, const Dim& turn) {
    const auto access = as_access(factor);
    if (!access || stride_of(access->offset, along.indices[0]) != 1 ||
        stride_of(access->offset, a_.key.indices[0]) != along.size()) {
      return;
    }
    Bindings at = s_.axes_of(group_, 0);
    a_.key.bind(first_key, at);
    along.bind(0, at);
    const int64_t share = ceil_div(along.size(), s_.heads.size()).value();
    const Dim start = substitute(access->offset, at) + (head_ * count_ + turn) * share;
    for (int64_t i = 0; i < share; i += kCacheLine * 4 / size_of(access->buffer->dtype)) {
      fetch_line(loops_, loops_.flat(access->buffer), start + i);
    }
  }

  // The top stays finite, so that hidden keys get weights of 0 and not NaN.
  void start() {
    for (int i = 0; i <= total(); ++i) {
      set(i, kernel::constant(s_.vector(), i == top() ? std::numeric_limits<float>::lowest() : 0));
    }
  }

  // Keys past the end repeat the last.
  Expr scores(const std::vector<Expr>& query, const Dim& first) {
    const Buffer products =
        loops_.allocate("products", DType::F32, {s_.lanes, s_.lanes}, Scope::Local);
    loops_.loop("lane", s_.lanes, [&](const Dim& lane) {
      const Bindings at = at_key(min(first + lane, count_ - 1));
      fetch(a_.v, a_.width, first_, first + lane);
      Expr sum = query[0] * read(a_.k, a_.depth, 0, at);
      for (int i = 1; i < s_.depth_vectors; ++i) {
        sum = fma(query[i], read(a_.k, a_.depth, i, at), sum);
      }
      loops_.store(products, {lane, 0}, sum);
    });
    std::vector<Expr> vectors(s_.lanes);
    for (int lane = 0; lane < s_.lanes; ++lane) {
      vectors[lane] = loops_.let("products", load(products, {lane, 0}, s_.lanes));
    }
    return sum_each(loops_, std::move(vectors));
  }

  // Keys past the end get minus infinity.
  void find_logits() {
    const Bindings at = s_.axes_of(group_, head_);
    std::vector<Expr> query(s_.depth_vectors);
    for (int i = 0; i < s_.depth_vectors; ++i) query[i] = read(a_.q, a_.depth, i, at);
    std::vector<Expr> numbers(s_.lanes);
    for (int lane = 0; lane < s_.lanes; ++lane) numbers[lane] = kernel::size(lane, DType::I32);
    each_block([&](const Dim& first) {
      const Expr found = scores(query, first);
      const Dim key = loops_.bind_index("key", first_ + first, a_.key.size());
      Point point = vector_along(a_.key, key, s_.lanes, at);
      point.guard = 1;  // No block is empty.
      Evaluator hook(loops_, point);
      hook.provide(a_.scores, found);
      const Expr exists =
          apply(Function::Less, {join_lanes(numbers), kernel::size(count_ - first, DType::I32)});
      loops_.store(weights_, {head_, first},
                   apply(Function::Select,
                         {exists, hook.value(a_.logit), identity(Reducer::Max, s_.vector())}));
    });
  }

  // Turns the logits into weights, and scales what came before to the new top.
  void soften() {
    const Expr old_top = loops_.let("old_top", get(top()));
    const auto logits = [&](const Dim& first) { return load(weights_, {head_, first}, s_.lanes); };
    each_block(
        [&](const Dim& first) { set(top(), combine(Reducer::Max, get(top()), logits(first))); });
    const Expr largest =
        loops_.let("top", splat(reduce_lanes(loops_, Reducer::Max, get(top())), s_.lanes));
    const Expr shrink = loops_.let("shrink", apply(Function::Exp, {old_top - largest}));
    for (int i = 0; i <= total(); ++i) set(i, i == top() ? largest : get(i) * shrink);
    each_block([&](const Dim& first) {
      const Expr weights = loops_.let("weights", apply(Function::Exp, {logits(first) - largest}));
      loops_.store(weights_, {head_, first}, weights);
      set(total(), get(total()) + weights);
    });
  }

  void weigh() {
    const Buffer sums =
        loops_.allocate("sums", DType::F32, {s_.width_vectors, s_.lanes}, Scope::Local);
    const auto sum = [&](int vector) { return load(sums, {vector, 0}, s_.lanes); };
    for (int i = 0; i < s_.width_vectors; ++i) loops_.store(sums, {i, 0}, get(i));
    loops_.loop("turn", count_, [&](const Dim& turn) {
      const Bindings at = at_key(turn);
      fetch(a_.k, a_.depth, first_ + count_, turn);
      const Expr weight = loops_.let("weight", load(weights_, {head_, turn}));
      for (int i = 0; i < s_.width_vectors; ++i) {
        loops_.store(sums, {i, 0}, fma(weight, read(a_.v, a_.width, i, at), sum(i)));
      }
    });
    for (int i = 0; i < s_.width_vectors; ++i) set(i, sum(i));
  }

  void finish() {
    for (int i = 0; i <= total(); ++i) {
      loops_.store(scratch_, {s_.place(group_ * s_.heads.size() + head_, part_, i)}, get(i));
    }
  }

  const Split& s_;
  const Attention& a_;
  Loops loops_;
  Buffer scratch_;
  Buffer records_;  // By head.
  Buffer weights_;  // By head, for the segment.

  // Where the writing has got to.
  Dim part_, group_, head_;
  Dim first_, count_;  // The segment's keys.
};

Scheduled write_merge(const Task& task, const Split& s) {
  Loops loops(task, "attention_merge");
  const Dim row = loops.grid_index("row", s.rows());
  const Buffer scratch = loops.scratch(s.scratch(), Scope::Input);
  const auto read = [&](const Dim& part, int vector) {
    return load(scratch, {s.place(row, part, vector)}, s.lanes);
  };
  Expr top = read(0, s.width_vectors);
  for (int part = 1; part < s.parts; ++part) {
    top = loops.let("top", apply(Function::Max, {top, read(part, s.width_vectors)}));
  }
  // The total comes after the values.
  const Buffer sums =
      loops.allocate("sums", DType::F32, {s.width_vectors + 1, s.lanes}, Scope::Local);
  const auto sum = [&](int vector) { return load(sums, {vector, 0}, s.lanes); };
  const Expr zero = kernel::constant(s.vector(), 0);
  for (int i = 0; i <= s.width_vectors; ++i) loops.store(sums, {i, 0}, zero);
  loops.loop("part", s.parts, [&](const Dim& part) {
    const Expr share =
        loops.let("share", apply(Function::Exp, {read(part, s.width_vectors) - top}));
    for (int i = 0; i <= s.width_vectors; ++i) {
      loops.store(sums, {i, 0}, fma(share, read(part, i < s.width_vectors ? i : i + 1), sum(i)));
    }
  });
  const Expr total = reduce_lanes(loops, Reducer::Sum, sum(s.width_vectors));
  loops.loop("vector", s.width_vectors, [&](const Dim& vector) {
    Point point = {s.axes_of(row / s.heads.size(), row % s.heads.size()), Lanes(s.lanes)};
    s.a.width.bind(vector * s.lanes + point.lanes.index, point.axes);
    Evaluator epilogue(loops, point);
    epilogue.provide(s.a.result, softmax_quotient(s.a, load(sums, {vector, 0}, s.lanes), total));
    epilogue.store_results();
  });
  return std::move(loops).finish();
}

}  // namespace

std::optional<Scheduled> split_attention(const Task& task) {
  const std::optional<Attention> a = find_attention_for_few(task, kMostQueries);
  if (!a) return std::nullopt;
  const int64_t depth = a->depth.size().value();
  const int64_t width = a->width.size().value();
  int lanes = task.target.vector_bytes / size_of(DType::F32);
  while (depth % lanes != 0 || width % lanes != 0) lanes /= 2;

  Split split = {
      *a, {}, {}, lanes, static_cast<int>(depth / lanes), static_cast<int>(width / lanes)};
  for (const Axes* axes : {&a->batch, &a->query}) {
    for (const Dim& index : axes->indices) {
      const int64_t heads = (split.heads.size() * index.extent()).constant().value_or(0);
      const bool shares =
          heads > 0 && heads <= kMostHeads && !depends_on(a->k, index) && !depends_on(a->v, index);
      (shares ? split.heads : split.groups).indices.push_back(index);
    }
  }
  split.parts = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(
                             divide_up(kWantedTasks, likely(task, split.groups)))),
                         kManyThreads);
  Scheduled parts = PartWriter(task, split).write();
  parts.kernel.work = kernel::work_of(task.block(), false);
  Scheduled merge = write_merge(task, split);
  merge.kernel.work = {.bytes = split.scratch() * size_of(DType::F32)};
  merge.before = std::make_shared<const Scheduled>(std::move(parts));
  merge.scratch = split.scratch();
  return merge;
}

}  // namespace lissom::schedule::cpu
