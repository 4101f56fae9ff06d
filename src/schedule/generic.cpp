#include "schedule/generic.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::schedule {

using kernel::Expr;
using kernel::Reducer;

namespace {

// Up to this many terms, each result may as well have a plain loop of its own.
constexpr int64_t kLongestWindow = 64;

// So many results keep a device busy without sharing out the terms of any.
constexpr int64_t kManyRows = 4096;

// How far one step along the axis moves an offset, at the likely sizes.
int64_t first_step(const Task& task, const Dim& offset, const Dim& axis) {
  const auto at = [&](int64_t position) {
    return evaluate(offset, [&](const AtomNode& symbol) -> int64_t {
      if (symbol.kind == AtomKind::Index) return symbol.name == axis.name() ? position : 0;
      // A size of 1 would make two axes look alike.
      return std::max<int64_t>(task.estimate(Dim::symbol(symbol.name, symbol.range)), 2);
    });
  };
  return std::abs(at(1) - at(0));
}

bool is_read_along(const Task& task, const Expr& reduction, const Dim& axis) {
  return std::ranges::any_of(kernel::post_order({&reduction, 1}), [&](const Expr& node) {
    if (!node->buffer) return false;
    const Dim offset = offset_in(node->buffer, node->dims);
    const auto is_reduced = [&](const Dim& index) { return depends_on(offset, index); };
    return std::ranges::any_of(reduction->dims, is_reduced) && first_step(task, offset, axis) == 1;
  });
}

// Whether each term is read at a place of its own, so that no vector can hold several.
bool looks_terms_up(const Expr& reduction) {
  return std::ranges::any_of(kernel::post_order({&reduction, 1}), [&](const Expr& node) {
    return node->kind == kernel::ExprKind::Lookup &&
           std::ranges::any_of(reduction->dims, [&](const Dim& index) {
             return depends_on(node->operands[0], index);
           });
  });
}

}  // namespace

Shape axes_in_store_order(const Task& task) {
  const kernel::Block& block = task.block();
  Shape axes = block.axes;
  if (block.stores.empty()) return axes;
  const Dim offset = offset_in(block.stores[0].buffer, block.stores[0].indices);
  std::ranges::stable_sort(axes, std::greater(),
                           [&](const Dim& axis) { return first_step(task, offset, axis); });
  return axes;
}

std::optional<Dim> main_input_minor_axis(const Task& task) {
  const Shape& axes = task.block().axes;
  const int64_t results = task.estimate(Axes{axes}.size());
  for (const Expr& node : post_order(task.block())) {
    if (!node->buffer || 2 * task.estimate(product(node->buffer->shape)) < results) continue;
    const Dim offset = offset_in(node->buffer, node->dims);
    for (const Dim& axis : axes) {
      if (first_step(task, offset, axis) == 1) return axis;
    }
  }
  return std::nullopt;
}

std::optional<Rows> find_rows(const Task& task) {
  Rows found = {.reductions = outer_reductions(task.block())};
  if (found.reductions.empty()) return std::nullopt;
  bool is_long = false;
  for (const Expr& reduction : found.reductions) {
    if (reduction->reducer > Reducer::Dot) return std::nullopt;
    is_long |= Axes{reduction->dims}.size().range().max > kLongestWindow;
  }
  for (const Dim& axis : axes_in_store_order(task)) {
    const auto uses_axis = [&](const Expr& reduction) { return depends_on(reduction, axis); };
    (std::ranges::any_of(found.reductions, uses_axis) ? found.rows : found.columns)
        .indices.push_back(axis);
  }
  const bool is_scattered = task.estimate(found.rows.size()) >= kManyRows &&
                            std::ranges::all_of(found.reductions, looks_terms_up);
  if ((!is_long || is_scattered) && found.columns.indices.empty()) return std::nullopt;

  const Expr& first = found.reductions[0];
  if (!first->dims.empty() && is_read_along(task, first, first->dims.back())) return found;
  Shape& rows = found.rows.indices;
  const auto minor =
      std::ranges::find_if(rows, [&](const Dim& axis) { return is_read_along(task, first, axis); });
  found.across = minor != rows.end();
  if (found.across) std::rotate(minor, minor + 1, rows.end());
  return found;
}

Expr term_of(const Expr& reduction) {
  if (reduction->reducer != Reducer::Dot) return reduction->operands[0];
  const DType type = reduction.type().dtype;
  return cast(reduction->operands[0], type) * cast(reduction->operands[1], type);
}

Expr reduce_lanes(Loops& loops, Reducer reducer, Expr vector) {
  for (int half = vector.type().lanes / 2; half > 0; half /= 2) {
    vector = loops.let("part", vector);
    vector = combine(reducer, slice_lanes(vector, 0, half), slice_lanes(vector, half, half));
  }
  return loops.let("whole", vector);
}

}  // namespace lissom::schedule
