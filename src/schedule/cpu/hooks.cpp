#include "schedule/cpu/hooks.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {
using kernel::Expr;
using kernel::ExprKind;

std::vector<Expr> plain_parts(std::span<const Expr> values) {
  std::vector<Expr> found;
  std::unordered_set<const kernel::ExprNode*> seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& node) {
    if (!seen.insert(node.get()).second) return;
    if (node->kind == ExprKind::Apply || node->kind == ExprKind::Cast) {
      std::ranges::for_each(node->operands, visit);
    }
    found.push_back(node);
  };
  std::ranges::for_each(values, visit);
  return found;
}

Axes take_last(Axes& axes) {
  if (axes.indices.empty()) return {};
  Axes last = {{axes.indices.back()}};
  axes.indices.pop_back();
  return last;
}

std::optional<Dim> throughout(const Dim& condition, const Axes& taps, const Dim& pixel, int count) {
  if (condition.is_constant()) return condition;
  if (condition.terms().size() != 1 || condition.constant_term() != 0) return std::nullopt;
  Dim all = 1;
  for (const Atom& bound : condition.terms()[0].factors) {
    if (bound->kind != AtomKind::Less) return std::nullopt;
    Dim margin = bound->right - bound->left;
    const auto take_worst = [&](const Dim& index, const Dim& first, const Dim& last) {
      const std::optional<Dim> slope = stride_of(margin, index);
      if (!slope || !slope->is_constant()) return false;
      margin = substitute(margin, {{index, slope->value() > 0 ? first : last}});
      return true;
    };
    for (const Dim& tap : taps.indices) {
      if (!take_worst(tap, 0, tap.extent() - 1)) return std::nullopt;
    }
    if (!take_worst(pixel, pixel, pixel + count - 1)) return std::nullopt;
    all *= less(0, margin);
  }
  return all;
}

Point vector_along(const Axes& axes, const Dim& first, int lanes, Bindings others) {
  const Dim left = axes.size() - first;
  const Lanes vector(lanes, is_multiple(left, lanes) ? lanes : max(min(left, lanes), 1));
  axes.bind(first + vector.index, others);
  return {std::move(others), vector, less(0, left)};
}

void prefetch_operands(Loops& loops, const Results& results,
                       std::span<const kernel::Store> stores) {
  if (results.columns.indices.empty()) return;
  const auto fetch = [&](const kernel::Buffer& buffer, const Shape& indices) {
    const Dim offset = kernel::offset_in(buffer, indices);
    if (stride_of(offset, results.columns.indices.back()) != 1) return;
    loops.loop("row", results.rows, [&](const Dim& row) {
      Bindings at = results.locate(row);
      results.columns.bind(results.first_column, at);
      prefetch(loops, loops.flat(buffer), recombine(substitute(offset, at)),
               int64_t{results.vectors} * results.lanes);
    });
  };
  std::vector<Expr> values;
  for (const kernel::Store& store : stores) values.push_back(store.value);
  for (const Expr& node : plain_parts(values)) {
    if (node->kind == ExprKind::Load && node->buffer->scope == kernel::Scope::Input) {
      fetch(node->buffer, node->dims);
    }
  }
  for (const kernel::Store& store : stores) fetch(store.buffer, store.indices);
}

void finish(Loops& loops, const Results& results, std::span<const kernel::Store> stores,
            const Expr& node) {
  loops.loop("row", results.rows, [&](const Dim& row) {
    const Bindings at = results.locate(row);
    loops.unrolled("vector", results.vectors, [&](const Dim& vector) {
      const Dim column = vector * results.lanes;
      Point point = vector_along(results.columns, results.first_column + column, results.lanes, at);
      loops.when(std::exchange(point.guard, 1), [&] {
        Evaluator epilogue(loops, point);
        epilogue.provide(node, results.read(row, column));
        for (const kernel::Store& store : stores) epilogue.store(store);
      });
    });
  });
}

void loop_over(Loops& loops, const Axes& axes, const std::function<void(const Bindings&)>& body) {
  Bindings position;
  const std::function<void(size_t)> enter = [&](size_t axis) {
    if (axis == axes.indices.size()) return body(position);
    loops.loop("tap", axes.indices[axis].extent(), [&](const Dim& index) {
      position[axes.indices[axis]] = index;
      enter(axis + 1);
    });
  };
  enter(0);
}

}  // namespace lissom::schedule::cpu
