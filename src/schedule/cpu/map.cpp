// Any block on a CPU: vectors along one axis, and plain loops for the rest.
#include <algorithm>
#include <bit>

#include "kernel/walk.h"
#include "schedule/cpu/vectors.h"
#include "schedule/generic.h"

namespace lissom::schedule::cpu {
namespace {

// Enough to outweigh a task's index arithmetic.
constexpr int64_t kElementsPerTask = 4096;
// A task that transposes takes a square, so that it uses all of each cache line that it reads.
constexpr int64_t kSquare = 64;

// Operations for each element, if vectors lie along this axis.
double cost_along(const Task& task, const Dim& axis, int width) {
  const auto active =
      static_cast<double>(std::clamp<int64_t>(task.estimate(axis.extent()), 1, width));
  const Lanes lanes(width);
  const Bindings vector = {
      {axis, Dim::index("%vector", axis.extent() / width) * width + lanes.index}};
  const auto cost_of = [&](const Dim& dim, bool is_offset) {
    const auto stride = stride_of(substitute(dim, vector), lanes.index);
    return stride == Dim(0) || (is_offset && stride == Dim(1)) ? 1 : 2 * active;
  };
  double cost = 0;
  for (const kernel::Expr& node : post_order(task.block())) {
    const bool has_dim =
        node->kind == kernel::ExprKind::Choose || node->kind == kernel::ExprKind::Size;
    cost += node->buffer ? cost_of(offset_in(node->buffer, node->dims), true)
            : has_dim    ? cost_of(node->dims[0], false)
                         : 1;
  }
  for (const kernel::Store& store : task.block().stores) {
    cost += 1.5 * cost_of(offset_in(store.buffer, store.indices), true);
  }
  return cost / active;
}

// Removes the last axis and gives it. If there is none, it gives one of size 1.
Dim take_last(Shape& axes, const std::string& name) {
  if (axes.empty()) return Dim::index(name, 1);
  Dim last = axes.back();
  axes.pop_back();
  return last;
}

// A task takes some rows of some columns, at one position of the outer axes.
struct Arrangement {
  Axes outer;
  Dim row;
  Dim column;
  int width;  // Of the vectors along the columns.
  bool transposes;
};

Arrangement arrange(const Task& task) {
  int width = task.target.vector_bytes / 4;
  Axes outer = {axes_in_store_order(task)};
  Shape& axes = outer.indices;
  if (!axes.empty()) {
    const auto best = std::min_element(axes.rbegin(), axes.rend(), [&](const Dim& a, const Dim& b) {
      return cost_along(task, a, width) < cost_along(task, b, width);
    });
    std::rotate(axes.rbegin(), best, best + 1);
  }
  const Dim column = take_last(axes, "%column");
  const auto across = std::ranges::find(axes, main_input_minor_axis(task).value_or(column));
  const bool transposes = across != axes.end() && task.estimate(across->extent()) >= width;
  if (transposes) std::rotate(across, across + 1, axes.end());
  const Dim row = take_last(axes, "%row");
  if (const auto columns = column.extent().constant()) {
    width = static_cast<int>(std::min<uint64_t>(width, std::bit_ceil<uint64_t>(*columns)));
  }
  return {outer, row, column, width, transposes};
}

}  // namespace

std::optional<Scheduled> map(const Task& task) {
  const Arrangement plan = arrange(task);
  const Dim& row = plan.row;
  const Dim& column = plan.column;
  const int width = plan.width;
  const int64_t most_columns = plan.transposes ? kSquare : kElementsPerTask;
  const int64_t likely_columns =
      std::clamp<int64_t>(task.estimate(column.extent()), 1, most_columns);
  const int64_t task_columns =
      even_length(task, ceil_div(column.extent(), width), most_columns / width) * width;
  const int64_t task_rows = even_length(task, row.extent(), kElementsPerTask / likely_columns);

  Loops loops(task, "map");
  const Dim column_piece = loops.grid_index("columns", ceil_div(column.extent(), task_columns));
  const Dim row_piece = loops.grid_index("rows", ceil_div(row.extent(), task_rows));
  Bindings at;
  plan.outer.bind(loops.grid_index("outer", plan.outer.size()), at);
  const Piece columns = piece_of(loops, column_piece, task_columns, column.extent());
  const Piece rows = piece_of(loops, row_piece, task_rows, row.extent());
  loops.loop("row", rows.count, [&](const Dim& i) {
    at[row] = loops.bind_index("i", rows.first + i, row.extent());
    for_each_vector(loops, columns.count, width, [&](const Dim& j, const Lanes& lanes) {
      at[column] = columns.first + j;
      Evaluator(loops, {at, lanes}).store_results();
    });
  });
  return std::move(loops).finish();
}

}  // namespace lissom::schedule::cpu
