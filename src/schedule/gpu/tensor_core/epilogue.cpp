#include "schedule/gpu/tensor_core/epilogue.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "kernel/walk.h"

namespace lissom::schedule::tensor_core {

using kernel::Expr;
using kernel::ExprKind;

EpilogueLoads::EpilogueLoads(const Contraction& contraction) {
  std::vector<Expr> pending;
  pending.reserve(contraction.stores.size());
  for (const kernel::Store& store : contraction.stores) pending.push_back(store.value);
  std::unordered_set<const kernel::ExprNode*> seen;
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!seen.insert(node.get()).second) continue;
    if (node->kind == ExprKind::Apply || node->kind == ExprKind::Cast) {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
    if (node->kind != ExprKind::Load) continue;
    const auto varies_along = [&](const Axes& axes) {
      return std::ranges::any_of(axes.indices,
                                 [&](const Dim& index) { return depends_on(node, index); });
    };
    if (node->buffer->scope == kernel::Scope::Constant && !varies_along(contraction.m)) {
      columns.push_back(node);
      continue;
    }
    elements.push_back(node);
    if (varies_along(contraction.n)) element_bytes += size_of(node.type().dtype);
  }
}

Epilogue::Epilogue(const Worker& worker, std::span<const Place> places, const Staging* staging)
    : worker_(worker),
      staging_(staging),
      lanes_(static_cast<int>(std::gcd(worker.plan.problem.columns, kPieceLanes))),
      loads_(worker.contraction) {
  if (staging != nullptr) {
    std::erase_if(loads_.elements, [&](const Expr& node) {
      return node.get() == staging->matrices().residual_load.get();
    });
  }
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

void Epilogue::load_columns() {
  std::unordered_map<Dim, const Spot*> first_with_column;
  for (Spot& spot : spots_) {
    const auto [first, is_new] = first_with_column.emplace(spot.place.column, &spot);
    if (!is_new) {
      const auto& known = first->second->loaded;
      spot.loaded.insert(spot.loaded.end(), known.end() - std::ssize(loads_.columns), known.end());
      continue;
    }
    Evaluator evaluator(worker_.loops, point_at(spot.place.column));
    for (const Expr& node : loads_.columns) spot.loaded.emplace_back(node, evaluator.value(node));
  }
}

void Epilogue::load_elements() {
  for (Spot& spot : spots_) {
    Point point = spot.point;
    point.guard *= spot.place.exists;
    Evaluator evaluator(worker_.loops, std::move(point));
    for (const Expr& node : loads_.elements) spot.loaded.emplace_back(node, evaluator.value(node));
  }
}

void Epilogue::write_results(Evaluator& evaluator, const Place& place) const {
  if (staging_ != nullptr && staging_->matrices().residual)
    evaluator.provide(staging_->matrices().residual_load, staging_->residual_at(place));
  const std::vector<kernel::Store>& stores = worker_.contraction.stores;
  for (size_t i = 0; i < stores.size(); ++i) {
    if (staging_ != nullptr && i == staging_->matrices().result_store) {
      staging_->put(place, evaluator.value(stores[i].value));
    } else {
      evaluator.store(stores[i]);
    }
  }
}

void Epilogue::store(const Totals& totals, const Sums& sums) const {
  const auto wanted_moments = moments_in(worker_.contraction);
  for (auto spot = spots_.begin(); spot != spots_.end(); spot += kPieceLanes / lanes_.width) {
    worker_.loops.when(spot->place.exists, [&] {
      const Expr total = totals.total(sums, spot->place);
      const Expr moments = wanted_moments.empty() ? Expr() : totals.moments(spot->place);
      for (int first = 0; first < kPieceLanes; first += lanes_.width) {
        const Spot& at = spot[first / lanes_.width];
        Evaluator evaluator(worker_.loops, at.point);
        evaluator.provide(worker_.contraction.dot, kernel::slice_lanes(total, first, lanes_.width));
        for (const auto& [node, lane] : wanted_moments)
          evaluator.provide(node, slice_lanes(moments, lane));
        for (const auto& [node, value] : at.loaded) evaluator.provide(node, value);
        write_results(evaluator, at.place);
      }
    });
  }
}

}  // namespace lissom::schedule::tensor_core
