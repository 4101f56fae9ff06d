#include "schedule/cpu/hooks.h"

#include <algorithm>
#include <utility>

namespace lissom::schedule::cpu {

int64_t likely(const Task& task, const Axes& axes) {
  return std::max<int64_t>(task.estimate(axes.size()), 1);
}

Axes take_last(Axes& axes) {
  if (axes.indices.empty()) return {};
  Axes last = {{axes.indices.back()}};
  axes.indices.pop_back();
  return last;
}

Point vector_along(const Axes& axes, const Dim& first, int lanes, Bindings others) {
  const Dim left = axes.size() - first;
  const Lanes vector(lanes, is_multiple(left, lanes) ? lanes : max(min(left, lanes), 1));
  axes.bind(first + vector.index, others);
  return {std::move(others), vector, less(0, left)};
}

void finish(Loops& loops, Point point, std::span<const kernel::Store> stores,
            const kernel::Expr& node, const kernel::Expr& value) {
  const Dim exists = std::exchange(point.guard, 1);
  loops.when(exists, [&] {
    Evaluator epilogue(loops, std::move(point));
    epilogue.provide(node, loops.let("result", value));
    for (const kernel::Store& store : stores) epilogue.store(store);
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
