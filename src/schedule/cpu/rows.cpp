// Row reductions on a CPU: a pass over the row for each reduction, and one for the results.
#include <algorithm>

#include "schedule/accumulator.h"
#include "schedule/cpu/vectors.h"
#include "schedule/generic.h"

namespace lissom::schedule::cpu {

using kernel::Expr;

namespace {

constexpr int64_t kElementsPerTask = 4096;

class RowLoops {
 public:
  RowLoops(const Task& task, Rows rows)
      : loops_(task, "rows"),
        rows_(std::move(rows)),
        // Two registers hide the latency of an addition.
        width_(task.target.vector_bytes / 2) {}

  Scheduled build() && {
    rows_.across ? vectors_across_rows() : vectors_along_rows();
    return std::move(loops_).finish();
  }

 private:
  void vectors_along_rows() {
    const Task& task = loops_.task();
    const Dim count = rows_.rows.size();
    const int64_t length = task.estimate(Axes{rows_.reductions[0]->dims}.size());
    const int64_t per_task =
        even_length(task, count, kElementsPerTask / std::max<int64_t>(length, 1));
    const Piece piece =
        piece_of(loops_, loops_.grid_index("rows", ceil_div(count, per_task)), per_task, count);
    loops_.loop("row", piece.count, [&](const Dim& row) {
      rows_.rows.bind(loops_.bind_index("i", piece.first + row, count), at_);
      for (const Expr& reduction : rows_.reductions) totals_.push_back(reduce_along(reduction));
      const int width = rows_.columns.indices.empty() ? 1 : width_;
      for_each_vector(loops_, rows_.columns.size(), width, [&](const Dim& j, const Lanes& lanes) {
        evaluator(rows_.columns, j, lanes).store_results();
      });
    });
  }

  Expr reduce_along(const Expr& reduction) {
    const kernel::Reducer reducer = reduction->reducer;
    const kernel::Type type = {reduction.type().dtype, width_};
    const Accumulator total(loops_, reducer, type);
    const Axes axes = {reduction->dims};
    for_each_vector(loops_, axes.size(), width_, [&](const Dim& position, const Lanes& lanes) {
      Expr term = evaluator(axes, position, lanes).value(term_of(reduction));
      if (lanes.count != width_) {
        term = select(active(lanes), term, identity(reducer, type));
      }
      total.add(term);
    });
    return reduce_lanes(loops_, reducer, total.value());
  }

  static Expr active(const Lanes& lanes) {
    std::vector<Expr> numbers;
    numbers.reserve(lanes.width);
    for (int lane = 0; lane < lanes.width; ++lane)
      numbers.push_back(kernel::size(lane, DType::I32));
    return apply(kernel::Function::Less,
                 {join_lanes(std::move(numbers)), kernel::size(lanes.count, DType::I32)});
  }

  void vectors_across_rows() {
    Axes outer = rows_.rows;
    const Dim minor = outer.indices.back();
    outer.indices.pop_back();
    const Dim vector = loops_.grid_index("vector", ceil_div(minor.extent(), width_));
    outer.bind(loops_.grid_index("outer", outer.size()), at_);
    const Piece piece = piece_of(loops_, vector, width_, minor.extent());
    const auto do_rows = [&](const Lanes& lanes) {
      at_[minor] = piece.first + lanes.index;
      totals_.clear();
      for (const Expr& reduction : rows_.reductions) {
        totals_.push_back(evaluator({}, 0, lanes).value(reduction));
      }
      loops_.loop("column", rows_.columns.size(),
                  [&](const Dim& j) { evaluator(rows_.columns, j, lanes).store_results(); });
    };
    loops_.when(
        equal(piece.count, width_), [&] { do_rows(Lanes(width_)); },
        [&] { do_rows(Lanes(width_, piece.count)); });
  }

  // At a position along the axes in this row, knowing the reductions that are done.
  Evaluator evaluator(const Axes& axes, const Dim& position, const Lanes& lanes) {
    Point point = {at_, lanes};
    axes.bind(position, point.axes);
    Evaluator result(loops_, std::move(point));
    for (size_t i = 0; i < totals_.size(); ++i) result.provide(rows_.reductions[i], totals_[i]);
    return result;
  }

  Loops loops_;
  Rows rows_;
  int width_;
  Bindings at_;
  std::vector<Expr> totals_;
};

}  // namespace

std::optional<Scheduled> rows(const Task& task) {
  auto found = find_rows(task);
  if (!found) return std::nullopt;
  return RowLoops(task, *std::move(found)).build();
}

}  // namespace lissom::schedule::cpu
