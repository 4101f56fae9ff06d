#include "schedule/gpu/tensor_core/epilogue.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "kernel/walk.h"

namespace lissom::schedule::tensor_core {

using kernel::Expr;
using kernel::ExprKind;

Epilogue::Epilogue(const Worker& worker, const std::vector<Place>& places)
    : worker_(worker),
      lanes_(static_cast<int>(std::gcd(worker.plan.problem.columns, kPieceLanes))) {
  const Dim rows = worker.contraction.m.size();
  for (Place place : places) {
    const Bindings row_axes = worker.axes_of_row(place.row);
    for (int first = 0; first < kPieceLanes; first += lanes_.width) {
      Point point = point_at(place.column);
      point.axes.insert(row_axes.begin(), row_axes.end());
      point.guard *= less(place.row, rows);
      spots_.push_back({.place = place, .point = std::move(point)});
      place.column += lanes_.width;
    }
  }
  find_loads();
}

// Of any row.
Point Epilogue::point_at(const Dim& column) const {
  const int64_t columns = worker_.plan.problem.columns;
  const int width = lanes_.width;
  Point point = {.lanes = lanes_, .guard = less(column, columns)};
  const Dim vector = worker_.loops.bind_index("column", column / width, columns / width);
  worker_.contraction.batch.bind(worker_.group, point.axes);
  worker_.contraction.n.bind(vector * width + lanes_.index, point.axes);
  return point;
}

// Only those that are always made: a choice, a lookup or a reduction governs the loads under it.
void Epilogue::find_loads() {
  std::vector<Expr> pending;
  pending.reserve(worker_.contraction.stores.size());
  for (const kernel::Store& store : worker_.contraction.stores) pending.push_back(store.value);
  std::unordered_set<const kernel::ExprNode*> seen;
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!seen.insert(node.get()).second) continue;
    if (node->kind == ExprKind::Apply || node->kind == ExprKind::Cast) {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
    if (node->kind != ExprKind::Load) continue;
    const bool by_row = std::ranges::any_of(worker_.contraction.m.indices, [&](const Dim& index) {
      return kernel::depends_on(node, index);
    });
    const bool constant = node->buffer->scope == kernel::Scope::Constant;
    (constant && !by_row ? column_loads_ : element_loads_).push_back(node);
  }
}

void Epilogue::load_columns() {
  std::unordered_map<Dim, const Spot*> first_with_column;
  for (Spot& spot : spots_) {
    const auto [first, is_new] = first_with_column.emplace(spot.place.column, &spot);
    if (!is_new) {
      spot.loaded = first->second->loaded;
      continue;
    }
    Evaluator evaluator(worker_.loops, point_at(spot.place.column));
    for (const Expr& node : column_loads_) spot.loaded.emplace_back(node, evaluator.value(node));
  }
}

void Epilogue::load_elements() {
  for (Spot& spot : spots_) {
    Point point = spot.point;
    point.guard *= spot.place.exists;
    Evaluator evaluator(worker_.loops, std::move(point));
    for (const Expr& node : element_loads_) spot.loaded.emplace_back(node, evaluator.value(node));
  }
}

bool Epilogue::can_load_elements_early() const {
  constexpr int kSpareBytes = 96;
  int bytes = 0;
  for (const Expr& node : element_loads_) bytes += kPieceLanes * size_of(node.type().dtype);
  return bytes * worker_.plan.warp_pieces <= kSpareBytes;
}

void Epilogue::store(const Totals& totals, const Sums& sums) const {
  auto spot = spots_.begin();
  for (int index = 0; index < worker_.plan.warp_pieces; ++index) {
    worker_.loops.when(spot->place.exists, [&] {
      const Expr total = totals.total(sums, index);
      for (int first = 0; first < kPieceLanes; first += lanes_.width) {
        const Spot& at = spot[first / lanes_.width];
        Evaluator evaluator(worker_.loops, at.point);
        evaluator.provide(worker_.contraction.dot, kernel::slice_lanes(total, first, lanes_.width));
        for (const auto& [node, value] : at.loaded) evaluator.provide(node, value);
        for (const kernel::Store& store : worker_.contraction.stores) evaluator.store(store);
      }
    });
    spot += kPieceLanes / lanes_.width;
  }
}

}  // namespace lissom::schedule::tensor_core
