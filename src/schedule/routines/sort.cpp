// A merge sort, with a launch for each doubling of the runs. A launch that a line's length does not
// call for has no workers, and is skipped. Runs keep only as many elements as are wanted in the
// end. If those are few, a CPU selects them from long runs at once.
#include "schedule/routines/routines.h"

namespace lissom::schedule::routines {
namespace {

using kernel::Buffer;
using kernel::Function;

constexpr int64_t kLongestLine = int64_t{1} << 30;
constexpr int kHeapLevels = 12;
constexpr int64_t kMostSelected = int64_t{1} << kHeapLevels;
// An even number of merges would give this width, so the next merge finds the runs on its side.
constexpr int64_t kSelectedWidth = 1 << 16;

// The scratch arrays have two sides, and each merge writes to the one that it does not read.
class Sorter {
 public:
  Sorter(const Site& site, Value x, Lines lines, Dim count, bool is_descending)
      : site_(site),
        x_(x),
        lines_(std::move(lines)),
        count_(std::move(count)),
        is_descending_(is_descending),
        first_width_(site.target.is_gpu() ? 16 : 4),
        segment_(site.target.is_gpu() ? 8 : 2048),
        selects_(site.target.is_gpu() ? 0 : less_equal(count_, kMostSelected)),
        side_(x.type().count()),
        keys_(site.alloc(x.dtype(), {2 * side_})),
        indices_(site.alloc(DType::I32, {2 * side_})) {}

  Sorted run() const {
    make_runs();
    select_runs();
    const int64_t longest = std::min(lines_.length.range().max, kLongestLine);
    Dim merges = 0;
    int side = 0;
    for (int64_t width = first_width_; width < longest; width *= 2, side = 1 - side) {
      const Dim is_needed =
          less(width, lines_.length) * (width < kSelectedWidth ? 1 - selects_ : 1);
      if (is_needed != 0) merge_runs(width, side, is_needed);
      merges += is_needed;
    }
    return {keys_, indices_, merges % 2 * side_};
  }

 private:
  // A sorted stretch of the scratch arrays.
  struct Run {
    Dim start;
    Dim count;
  };
  struct Element {
    Expr key;
    Expr index;
  };
  struct Scratch {
    Element get(Launch& launch, const Dim& at) const {
      return {launch.let("key", load(keys, {at})), launch.let("index", load(indices, {at}))};
    }
    void set(Launch& launch, const Dim& at, const Element& element) const {
      launch.store(keys, {at}, element.key);
      launch.store(indices, {at}, element.index);
    }

    Buffer keys;
    Buffer indices;
  };

  Scratch scratch(Launch& launch) const {
    return {launch.writes("keys", keys_), launch.writes("indices", indices_)};
  }

  Expr precedes(const Expr& first, const Expr& second) const {
    const Expr& a = is_descending_ ? second : first;
    const Expr& b = is_descending_ ? first : second;
    if (!is_float(x_.dtype())) return apply(Function::Less, {a, b});
    const Expr is_after = apply(Function::LessEqual, {b, a});
    return apply(Function::Not, {apply(Function::Or, {is_after, apply(Function::IsNan, {a})})});
  }

  // Each element finds its place in its short run by counting those that come before it.
  void make_runs() const {
    Launch launch(site_, "sort_runs");
    const Buffer in = launch.reads("in", x_);
    const Scratch out = scratch(launch);
    const Lines lines = launch.size(lines_);
    launch.run_workers(
        {launch.size(lines_.outer * (1 - selects_)), lines.inner, lines.length}, first_width_,
        [&](const Shape& at) {
          const auto key_at = [&](const Dim& i) {
            return launch.let("key", load(in, {lines.offset(at[0], i, at[1])}));
          };
          const Dim own = launch.bind("own", at[2]);
          const Dim first = own / first_width_ * first_width_;
          const Expr key = key_at(own);
          const Cell rank(launch, "rank", kernel::size(first));
          launch.loop("i", min(first_width_, lines.length - first), [&](const Dim& i) {
            const Expr other = key_at(first + i);
            const Expr is_before =
                select(less(first + i, own), apply(Function::Not, {precedes(key, other)}),
                       precedes(other, key));
            rank.set(rank.get() + cast(is_before, DType::I64));
          });
          const Dim to =
              (at[0] * lines.inner + at[1]) * lines.length + launch.as_index("to", rank.get());
          out.set(launch, to, {key, kernel::size(own, DType::I32)});
        });
  }

  // A worker keeps the best of a long run so far in a heap, with the worst of them on top.
  void select_runs() const {
    Launch launch(site_, "sort_select");
    const Buffer in = launch.reads("in", x_);
    const Scratch out = scratch(launch);
    const Lines lines = launch.size(lines_);
    const Dim wanted = launch.size(max(count_, 1));
    const Shape workers = {launch.size(lines_.outer * selects_), lines.inner,
                           ceil_div(lines.length, kSelectedWidth)};
    launch.run_workers(workers, min(lines.length, kSelectedWidth), [&](const Shape& at) {
      const Dim first = launch.bind("first", at[2] * kSelectedWidth);
      const Dim start = launch.bind("start", (at[0] * lines.inner + at[1]) * lines.length + first);
      const Dim length = launch.bind("length", min(kSelectedWidth, lines.length - first));
      const Run heap = {start, launch.bind("kept", min(wanted, length))};
      const auto element = [&](const Dim& i) -> Element {
        return {launch.let("key", load(in, {lines.offset(at[0], first + i, at[1])})),
                kernel::size(first + i, DType::I32)};
      };
      launch.loop("done", heap.count, [&](const Dim& done) {
        sink(launch, out, heap, heap.count - 1 - done, element(heap.count - 1 - done));
      });
      launch.loop("i", length - heap.count, [&](const Dim& i) {
        const Element next = element(heap.count + i);
        launch.when_true(precedes(next.key, launch.let("worst", load(out.keys, {start}))),
                         [&] { sink(launch, out, heap, 0, next); });
      });
      launch.loop("done", heap.count - 1, [&](const Dim& done) {
        const Run rest = {start, heap.count - 1 - done};
        const Element last = out.get(launch, start + rest.count);
        out.set(launch, start + rest.count, out.get(launch, start));
        sink(launch, out, rest, 0, last);
      });
    });
  }

  // Of equal keys, the earlier comes first.
  Expr precedes(const Element& first, const Element& second) const {
    return select(apply(Function::Less, {first.index, second.index}),
                  apply(Function::Not, {precedes(second.key, first.key)}),
                  precedes(first.key, second.key));
  }

  // Puts the element at `place` in a heap, or as far below that as it belongs.
  void sink(Launch& launch, const Scratch& arrays, const Run& heap, const Dim& place,
            const Element& element) const {
    const Cell hole(launch, "hole", kernel::size(place));
    const Cell child(launch, "child", kernel::size(2 * place + 1));
    launch.loop("level", kHeapLevels, [&](const Dim& /*level*/) {
      const Dim left = launch.as_index("left", child.get());
      launch.when(less(left, heap.count), [&] {
        const Dim right = min(left + 1, heap.count - 1);
        const Expr is_right =
            precedes(arrays.get(launch, heap.start + left), arrays.get(launch, heap.start + right));
        const Dim worse =
            launch.as_index("worse", select(is_right, kernel::size(right), kernel::size(left)));
        const Element below = arrays.get(launch, heap.start + worse);
        child.set(kernel::size(heap.count));
        launch.when_true(precedes(element, below), [&] {
          arrays.set(launch, heap.start + launch.as_index("above", hole.get()), below);
          hole.set(kernel::size(worse));
          child.set(kernel::size(2 * worse + 1));
        });
      });
    });
    arrays.set(launch, heap.start + launch.as_index("found", hole.get()), element);
  }

  // A worker makes one segment of what a pair of runs becomes.
  void merge_runs(int64_t run_width, int side, const Dim& is_needed) const {
    Launch launch(site_, "sort_merge");
    const Scratch arrays = scratch(launch);
    const Dim length = launch.size(lines_.length);
    const Dim wanted = launch.size(count_);
    const Dim width = launch.variable(run_width);
    const Dim from = launch.variable(side * side_);
    const Dim to = launch.variable((1 - side) * side_);
    const Dim pairs = launch.variable(is_needed * ceil_div(lines_.length, 2 * run_width));
    const Dim longest = min(2 * width, wanted);
    const Shape workers = {launch.size(lines_.outer * lines_.inner), pairs,
                           ceil_div(longest, segment_)};
    launch.run_workers(workers, min(longest, segment_), [&](const Shape& at) {
      const Dim first = launch.bind("first", at[1] * 2 * width);
      const Dim start = launch.bind("start", at[0] * length + first);
      const Dim kept = min(width, wanted);
      const Run left = {from + start, launch.bind("left", min(length - first, kept))};
      const Run right = {left.start + width,
                         launch.bind("right", min(max(length - first - width, 0), kept))};
      const Dim done = launch.bind("done", at[2] * segment_);
      const Dim rest = launch.bind("rest", min(left.count + right.count, wanted) - done);
      launch.when(less(0, rest), [&] {
        merge_segment(launch, arrays, left, right, done, {to + start + done, min(rest, segment_)});
      });
    });
  }

  // Goes on after the first `done` elements of the merged run.
  void merge_segment(Launch& launch, const Scratch& arrays, const Run& left, const Run& right,
                     const Dim& done, const Run& out) const {
    const auto key_in = [&](const Run& run, const Dim& i) {
      return launch.let("key", load(arrays.keys, {run.start + i}, 1, less(i, run.count)));
    };
    const Dim done_on_left = launch.bisect(kernel::size(max(done - right.count, 0)),
                                           kernel::size(min(done, left.count)), [&](const Dim& i) {
                                             const Expr last_on_right = key_in(right, done - 1 - i);
                                             return precedes(last_on_right, key_in(left, i));
                                           });
    const Cell taken(launch, "taken", kernel::size(done_on_left));
    launch.loop("step", out.count, [&](const Dim& step) {
      const Dim i = launch.as_index("i", taken.get());
      const Dim j = launch.bind("j", done + step - i);
      const Expr a = key_in(left, i);
      const Expr b = key_in(right, j);
      const Expr wins = apply(Function::And, {kernel::holds(less(j, right.count)), precedes(b, a)});
      const Expr is_right = launch.let(
          "is_right", apply(Function::Or, {kernel::holds(less_equal(left.count, i)), wins}));
      const Dim source = launch.as_index(
          "source", select(is_right, kernel::size(right.start + j), kernel::size(left.start + i)));
      launch.store(arrays.keys, {out.start + step}, select(is_right, b, a));
      launch.store(arrays.indices, {out.start + step}, load(arrays.indices, {source}));
      taken.set(kernel::size(i + 1) - cast(is_right, DType::I64));
    });
  }

  const Site& site_;
  Value x_;
  Lines lines_;
  Dim count_;
  bool is_descending_;
  int64_t first_width_;
  int64_t segment_;
  Dim selects_;
  Dim side_;  // Its size.
  Value keys_;
  Value indices_;
};

}  // namespace

Sorted sort_lines(const Site& site, Value x, const Lines& lines, const Dim& count,
                  bool is_descending) {
  site.build.require(less_equal(lines.length, kLongestLine), "{} elements are too many to sort",
                     {lines.length});
  return Sorter(site, x, lines, count, is_descending).run();
}

Value sort(const Site& site, const graph::Sort& op, Value x) {
  Shape shape = x.shape();
  shape[op.axis] = op.count;
  const Value result = site.alloc(DType::I64, shape);
  const Lines whole = Lines::along(x.shape(), op.axis);
  const Sorted sorted = sort_lines(site, x, whole, op.count, op.is_descending);

  Launch launch(site, "sort_results");
  const Buffer in = launch.reads("in", sorted.indices);
  const Buffer out = launch.writes("out", result);
  const Lines lines = launch.size(Lines::along(shape, op.axis));
  const Dim start = launch.size(sorted.start);
  const Dim room = launch.size(whole.length);
  launch.run_workers({lines.outer, lines.length, lines.inner}, 1, [&](const Shape& at) {
    const Expr index = load(in, {start + (at[0] * lines.inner + at[2]) * room + at[1]});
    launch.store(out, {lines.offset(at[0], at[1], at[2])}, cast(index, DType::I64));
  });
  return result;
}

}  // namespace lissom::schedule::routines
