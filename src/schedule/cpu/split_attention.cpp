// Few queries are fewer than the threads, and each reads a whole cache. So the keys are cut into
// parts. One launch leaves each part's weighted values, its largest logit and the total of its
// weights in the scratch, and a second merges them. A thread takes the same part for neighbouring
// heads, and so finds in its cache the keys that they share.
#include <algorithm>
#include <bit>
#include <limits>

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
constexpr int64_t kWantedTasks = 8 * kManyThreads;
constexpr int kKeysAhead = 16;

struct Split {
  Attention a;
  Axes rows;  // The batch and the queries.
  int lanes;
  int depth_vectors;
  int width_vectors;
  int64_t parts;

  kernel::Type vector() const { return {DType::F32, lanes}; }
  // A part's record has its sums, then a vector of its top, then one that adds up to its total.
  int64_t record() const { return int64_t{width_vectors + 2} * lanes; }
  Dim place(const Dim& row, const Dim& part, int vector) const {
    return (row * parts + part) * record() + vector * lanes;
  }
  Dim scratch() const { return rows.size() * parts * record(); }
};

Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Function::Fma, {a, b, c}); }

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
    const Dim row = loops_.grid_index("row", s_.rows.size());
    const Dim part = loops_.grid_index("part", s_.parts);
    s_.rows.bind(row, at_);
    const Dim blocks = ceil_div(a_.key.size(), s_.lanes);
    const Run own(loops_, blocks, s_.parts, part);

    for (int i = 0; i < s_.depth_vectors; ++i) query_.push_back(read(a_.q, a_.depth, i, at_));
    state_ = loops_.allocate("state", DType::F32, {s_.width_vectors + 2, s_.lanes}, Scope::Local);
    for (int i = 0; i < s_.width_vectors + 2; ++i) {
      // The top stays finite, so that hidden keys get weights of 0 and not NaN.
      set(i, kernel::constant(s_.vector(), i == top() ? std::numeric_limits<float>::lowest() : 0));
    }
    loops_.loop("block", own.count, [&](const Dim& block) {
      const Dim first = loops_.bind_index("number", own.first + block, blocks) * s_.lanes;
      weigh(first, soften(logits(first)));
    });
    const Buffer scratch = loops_.scratch(s_.scratch(), Scope::Output);
    for (int i = 0; i < s_.width_vectors + 2; ++i) {
      loops_.store(scratch, {s_.place(row, part, i)}, get(i));
    }
    return std::move(loops_).finish();
  }

 private:
  int top() const { return s_.width_vectors; }
  int total() const { return s_.width_vectors + 1; }
  Expr get(int vector) const { return load(state_, {vector, 0}, s_.lanes); }
  void set(int vector, const Expr& value) { loops_.store(state_, {vector, 0}, value); }

  Expr read(const Expr& factor, const Axes& along, int vector, Bindings at) {
    const Lanes lanes(s_.lanes);
    along.bind(vector * s_.lanes + lanes.index, at);
    return loops_.let("factor", cast(Evaluator(loops_, {at, lanes}).value(factor), DType::F32));
  }

  Bindings at_key(const Dim& key) {
    Bindings at = at_;
    a_.key.bind(loops_.bind_index("key", key, a_.key.size()), at);
    return at;
  }

  void fetch(const Expr& factor, const Axes& along, Bindings at, int keys_ahead) {
    const auto access = as_access(factor);
    if (!access || stride_of(access->offset, along.indices[0]) != 1) return;
    at[a_.key.indices[0]] += keys_ahead;
    along.bind(0, at);
    prefetch(loops_, loops_.flat(access->buffer), substitute(access->offset, at),
             along.size().value());
  }

  // Keys past the end repeat the last, and get a logit of minus infinity.
  Expr logits(const Dim& first) {
    const Buffer products =
        loops_.allocate("products", DType::F32, {s_.lanes, s_.lanes}, Scope::Local);
    loops_.loop("lane", s_.lanes, [&](const Dim& lane) {
      const Bindings at = at_key(min(first + lane, a_.key.size() - 1));
      fetch(a_.k, a_.depth, at, kKeysAhead);
      fetch(a_.v, a_.width, at, kKeysAhead / 2);
      Expr sum = kernel::constant(s_.vector(), 0);
      for (int i = 0; i < s_.depth_vectors; ++i) {
        sum = fma(query_[i], read(a_.k, a_.depth, i, at), sum);
      }
      loops_.store(products, {lane, 0}, sum);
    });
    std::vector<Expr> vectors;
    std::vector<Expr> numbers;
    for (int lane = 0; lane < s_.lanes; ++lane) {
      vectors.push_back(loops_.let("products", load(products, {lane, 0}, s_.lanes)));
      numbers.push_back(kernel::size(lane, DType::I32));
    }
    Point point = vector_along(a_.key, first, s_.lanes, at_);
    point.guard = 1;  // No block is empty.
    Evaluator hook(loops_, point);
    hook.provide(a_.scores, sum_each(loops_, vectors));
    const Expr exists =
        apply(Function::Less, {join_lanes(numbers), kernel::size(point.lanes.count, DType::I32)});
    return loops_.let("logits", apply(Function::Select, {exists, hook.value(a_.logit),
                                                         identity(Reducer::Max, s_.vector())}));
  }

  // Gives the weights, and scales what came before to the new top.
  Buffer soften(const Expr& logits) {
    const Expr largest = loops_.let(
        "top", apply(Function::Max, {get(top()), reduce_lanes(loops_, Reducer::Max, logits)}));
    const Expr shrink = loops_.let("shrink", apply(Function::Exp, {get(top()) - largest}));
    const Expr weights = loops_.let("weights", apply(Function::Exp, {logits - largest}));
    set(top(), largest);
    set(total(), fma(get(total()), shrink, weights));
    for (int i = 0; i < s_.width_vectors; ++i) set(i, get(i) * shrink);
    Buffer kept = loops_.allocate("kept", DType::F32, {s_.lanes}, Scope::Local);
    loops_.store(kept, {0}, weights);
    return kept;
  }

  void weigh(const Dim& first, const Buffer& weights) {
    loops_.loop("lane", min(a_.key.size() - first, s_.lanes), [&](const Dim& lane) {
      const Bindings at = at_key(first + lane);
      const Expr weight = loops_.let("weight", load(weights, {lane}));
      for (int i = 0; i < s_.width_vectors; ++i) {
        set(i, fma(weight, read(a_.v, a_.width, i, at), get(i)));
      }
    });
  }

  const Split& s_;
  const Attention& a_;
  Loops loops_;
  Bindings at_;
  std::vector<Expr> query_;
  Buffer state_;  // Laid out as a record.
};

Scheduled write_merge(const Task& task, const Split& s) {
  Loops loops(task, "attention_merge");
  const Dim row = loops.grid_index("row", s.rows.size());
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
    Point point = {.lanes = Lanes(s.lanes)};
    s.rows.bind(row, point.axes);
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

  Split split = {*a, a->batch, lanes, static_cast<int>(depth / lanes),
                 static_cast<int>(width / lanes)};
  split.rows.indices.insert(split.rows.indices.end(), a->query.indices.begin(),
                            a->query.indices.end());
  split.parts = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(
                             divide_up(kWantedTasks, likely(task, split.rows)))),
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
