// Row reductions on a GPU. The threads of a row each reduce a part, and combine their parts by
// shuffles, if the GPU has them, and then through shared memory, always in the same order.
#include <algorithm>
#include <bit>

#include "kernel/intrinsics.h"
#include "schedule/accumulator.h"
#include "schedule/evaluator.h"
#include "schedule/generic.h"
#include "schedule/gpu/hardware.h"
#include "schedule/gpu/vector_width.h"

namespace lissom::schedule::gpu {

using kernel::Expr;
using kernel::Reducer;

namespace {

constexpr int kMostThreads = 512;
constexpr int kMostPortableThreads = 256;
// A row of up to this many steps a thread is written out, and so is loaded only once.
constexpr int64_t kMostUnrolledSteps = 8;

// A thread's number is (team, member, neighbour), the last varying fastest. The `members` threads
// that differ only in the middle share a row, or a vector of rows.
struct Arrangement {
  int width = 1;
  int teams = 1;
  int members = 1;
  int neighbours = 1;

  int team_size() const { return members * neighbours; }
};

int power_of_two(int64_t at_least, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(at_least, 1, most)));
}

Arrangement arrange(const Task& task, const Rows& rows) {
  Arrangement plan;
  const Dim length = Axes{rows.reductions[0]->dims}.size();
  if (rows.across) {
    plan.width = widest_vector(task, rows.rows.indices.back().extent());
    plan.neighbours = plan.width > 2 ? 2 : 8;  // So that they read a whole sector between them.
  } else {
    plan.width = widest_vector(task, length);
    for (const Expr& reduction : rows.reductions) {
      plan.width = std::min(plan.width, widest_vector(task, Axes{reduction->dims}.size()));
    }
  }
  const int64_t steps = task.estimate(length) / (rows.across ? 1 : plan.width);
  const int64_t count = task.estimate(rows.rows.size()) / (rows.across ? plan.width : 1);
  // A warp needs no barrier, so a row gets more threads only while the device has idle ones.
  const int64_t busy = int64_t{task.target.multiprocessors} * 512;
  plan.members = power_of_two(steps, kWarpSize / plan.neighbours);
  const int most_threads = task.target.has_warps() ? kMostThreads : kMostPortableThreads;
  while (plan.team_size() < most_threads && steps > int64_t{4} * plan.members &&
         (count * plan.members < busy || steps > int64_t{32} * plan.members)) {
    plan.members *= 2;
  }
  const int threads = count * plan.members < busy / 4 ? kWarpSize : 4 * kWarpSize;
  if (plan.team_size() <= kWarpSize) plan.teams = threads / plan.team_size();
  return plan;
}

class RowLoops {
 public:
  RowLoops(const Task& task, Rows rows)
      : loops_(task, "rows"), rows_(std::move(rows)), plan_(arrange(task, rows_)) {}

  Scheduled build() && {
    // A norm is short and small. The matmul after it may as well start to fetch its weights while
    // the one before it still runs.
    if (loops_.target().has_dependent_launch()) loops_.run("release_next");
    place_thread();
    const int width = rows_.across ? 1 : widest_vector(loops_.task(), rows_.columns.size());
    const Walk results = walk(rows_.columns, std::min(width, plan_.width));
    std::vector<Evaluator> early;
    early.reserve(results.unrolled_steps);
    for (int64_t step = 0; step < results.unrolled_steps; ++step) {
      early.emplace_back(loops_, point(results, step));
    }
    preload(early, true);
    loops_.wait_for_inputs();
    preload(early, false);
    for (const Expr& reduction : rows_.reductions) totals_.push_back(reduce(reduction));
    for (Evaluator& evaluator : early) provide_totals(evaluator).store_results();
    if (early.empty()) {
      loops_.loop("step", results.steps, [&](const Dim& step) {
        Evaluator evaluator(loops_, point(results, step));
        provide_totals(evaluator).store_results();
      });
    }
    return std::move(loops_).finish();
  }

 private:
  // How the members of a row go through some axes, `width` elements at a time.
  struct Walk {
    Axes axes;
    int width;
    Dim steps;
    int64_t unrolled_steps;  // All of them, or none.
  };

  Walk walk(const Axes& axes, int width) const {
    const Dim steps = ceil_div(axes.size() / width, plan_.members);
    const bool unroll = steps.is_constant() && steps.value() <= kMostUnrolledSteps;
    return {axes, width, steps, unroll ? steps.value() : 0};
  }

  void place_thread() {
    if (rows_.across) row_.lanes = Lanes(plan_.width);
    const Dim count = rows_.rows.size() / row_.lanes.width;
    const int per_block = plan_.teams * plan_.neighbours;
    const Dim block = loops_.grid_index("block", ceil_div(count, per_block));
    thread_ = loops_.thread_index(plan_.teams * plan_.team_size());
    member_ =
        loops_.bind_index("member", thread_ / plan_.neighbours % plan_.members, plan_.members);
    const Dim number = block * per_block + thread_ / plan_.team_size() * plan_.neighbours +
                       thread_ % plan_.neighbours;
    row_.guard = less(number, count);
    rows_.rows.bind(loops_.bind_index("row", number, count) * row_.lanes.width + row_.lanes.index,
                    row_.axes);
  }

  Dim exists(const Walk& walk, const Dim& step) const {
    const Dim vectors = walk.axes.size() / walk.width;
    return is_multiple(vectors, plan_.members) ? 1 : less(step * plan_.members + member_, vectors);
  }

  Point point(const Walk& walk, const Dim& step) const {
    Point result = row_;
    result.guard *= exists(walk, step);
    Dim position = step * plan_.members + member_;
    if (!rows_.across) {
      result.lanes = Lanes(walk.width);
      position = position * walk.width + result.lanes.index;
    }
    walk.axes.bind(position, result.axes);
    return result;
  }

  void preload(std::vector<Evaluator>& evaluators, bool constants_only) {
    for (Evaluator& evaluator : evaluators) {
      for (const kernel::Store& store : loops_.task().block().stores) {
        evaluator.preload(store.value, constants_only);
      }
    }
  }

  Evaluator& provide_totals(Evaluator& evaluator) const {
    for (size_t i = 0; i < totals_.size(); ++i) evaluator.provide(rows_.reductions[i], totals_[i]);
    return evaluator;
  }

  Expr reduce(const Expr& reduction) {
    const Reducer reducer = reduction->reducer;
    const kernel::Type type = {reduction.type().dtype, plan_.width};
    const Walk terms = walk({reduction->dims}, rows_.across ? 1 : plan_.width);
    const Accumulator total(loops_, reducer, type);
    // Several steps at once, so that their loads are in flight together.
    const auto add_steps = [&](const Dim& first, int64_t count, bool may_overshoot) {
      Expr sum = total.value();
      for (int64_t i = 0; i < count; ++i) {
        const Dim inside = may_overshoot ? less(first + i, terms.steps) : 1;
        Point at = point(terms, first + i);
        at.guard *= inside;
        Evaluator evaluator(loops_, std::move(at));
        Expr term = provide_totals(evaluator).value(term_of(reduction));
        if (const Dim wanted = exists(terms, first + i) * inside; wanted != 1) {
          term = select(wanted, term, identity(reducer, type));
        }
        sum = combine(reducer, sum, term);
      }
      total.set(sum);
    };
    if (terms.unrolled_steps > 0) {
      add_steps(0, terms.unrolled_steps, false);
    } else {
      constexpr int kAtOnce = 4;
      loops_.loop("steps", ceil_div(terms.steps, kAtOnce),
                  [&](const Dim& steps) { add_steps(steps * kAtOnce, kAtOnce, true); });
    }
    const Expr part = loops_.let("part", total.value());
    return share(reducer, rows_.across ? part : reduce_lanes(loops_, reducer, part));
  }

  // Gives every member of the row the reduction of all their parts.
  Expr share(Reducer reducer, Expr part) {
    if (!loops_.target().has_warps()) return share_without_warps(reducer, part);
    const DType dtype = part.type().dtype;
    const DType exchanged = size_of(dtype) < 4 ? DType::I32 : dtype;
    for (int mask = plan_.neighbours; mask < std::min(plan_.team_size(), kWarpSize); mask *= 2) {
      const Expr other =
          loops_.let("other", kernel::intrinsic("shuffle_xor", {cast(part, exchanged)}, {mask}));
      part = loops_.let("part", combine(reducer, part, cast(other, dtype)));
    }
    const int warps = plan_.team_size() / kWarpSize;
    if (warps <= 1) return part;
    const int lanes = part.type().lanes;
    const auto parts =
        loops_.allocate("parts", dtype, {warps, plan_.neighbours, lanes}, kernel::Scope::Shared);
    const Dim neighbour = thread_ % plan_.neighbours;
    loops_.store(parts, {thread_ / kWarpSize, neighbour, 0}, part,
                 less(thread_ % kWarpSize, plan_.neighbours));
    loops_.run("barrier");
    Expr whole = load(parts, {0, neighbour, 0}, lanes);
    for (int warp = 1; warp < warps; ++warp) {
      whole = combine(reducer, whole, load(parts, {warp, neighbour, 0}, lanes));
    }
    return loops_.let("whole", whole);
  }

  // In each round, a member combines its part with those of up to 31 others, in the order that
  // they all use.
  Expr share_without_warps(Reducer reducer, Expr part) {
    const kernel::Type type = part.type();
    for (int apart = plan_.neighbours; apart < plan_.team_size(); apart *= kWarpSize) {
      const int group = std::min(kWarpSize, plan_.team_size() / apart);
      const auto parts = loops_.allocate("parts", type.dtype, {thread_.extent(), type.lanes},
                                         kernel::Scope::Shared);
      const auto whole = loops_.allocate("whole", type.dtype, {type.lanes}, kernel::Scope::Local);
      loops_.store(parts, {thread_, 0}, part);
      loops_.run("barrier");
      const Dim first = thread_ - thread_ / apart % group * apart;
      loops_.store(whole, {0}, identity(reducer, type));
      loops_.loop("member", group, [&](const Dim& member) {
        const Expr other = load(parts, {first + member * apart, 0}, type.lanes);
        loops_.store(whole, {0}, combine(reducer, load(whole, {0}, type.lanes), other));
      });
      part = loops_.let("part", load(whole, {0}, type.lanes));
    }
    return part;
  }

  Loops loops_;
  Rows rows_;
  Arrangement plan_;
  Dim thread_;
  Dim member_;
  Point row_;
  std::vector<Expr> totals_;
};

}  // namespace

std::optional<Scheduled> rows(const Task& task) {
  auto found = find_rows(task);
  if (!found) return std::nullopt;
  return RowLoops(task, *std::move(found)).build();
}

}  // namespace lissom::schedule::gpu
