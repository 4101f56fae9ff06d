// Any block on a GPU: a thread for each vector of results.
#include <algorithm>

#include "schedule/evaluator.h"
#include "schedule/generic.h"
#include "schedule/gpu/vector_width.h"

namespace lissom::schedule::gpu {
namespace {

constexpr int kThreads = 128;

struct Arrangement {
  Axes threads;  // The last varies fastest.
  Dim vector_axis = 0;
  Dim vector_index = 0;  // Stands for that axis in `threads`, and counts vectors.
  int width = 1;
};

Arrangement arrange(const Task& task) {
  Arrangement plan = {{axes_in_store_order(task)}};
  Shape& axes = plan.threads.indices;
  if (axes.empty()) return plan;
  const auto width_along = [&](const Dim& axis) { return widest_vector(task, axis.extent()); };
  const Dim written = axes.back();
  const Dim read = main_input_minor_axis(task).value_or(written);
  // In a transpose, vectors lie along one side's innermost axis and threads along the other's, so
  // that both sides move whole sectors.
  plan.vector_axis = width_along(read) > width_along(written) ? read : written;
  plan.width = width_along(plan.vector_axis);
  const bool transposes = read != written && plan.width > 1;
  if (transposes && plan.vector_axis == written) {
    std::erase(axes, read);
    axes.push_back(read);
  }
  // A small launch is over soonest when many threads each do a little.
  const int64_t enough = int64_t{task.target.multiprocessors} * kThreads;
  while (!transposes && plan.width > 2 &&
         task.estimate(plan.threads.size()) / plan.width < enough) {
    plan.width /= 2;
  }
  const Dim& axis = plan.vector_axis;
  plan.vector_index = Dim::index(axis.name(), axis.extent() / plan.width);
  std::ranges::replace(axes, axis, plan.vector_index);
  return plan;
}

}  // namespace

std::optional<Scheduled> map(const Task& task) {
  const Arrangement plan = arrange(task);
  const Dim vectors = plan.threads.size();

  Loops loops(task, "map");
  const Dim block = loops.grid_index("block", ceil_div(vectors, kThreads));
  const Dim number = block * kThreads + loops.thread_index(kThreads);
  Point point = {.lanes = Lanes(plan.width), .guard = less(number, vectors)};
  if (is_multiple(vectors, kThreads)) point.guard = 1;
  plan.threads.bind(loops.bind_index("vector", number, vectors), point.axes);
  if (plan.width > 1) {
    const Dim vector = point.axes.at(plan.vector_index);
    point.axes[plan.vector_axis] = vector * plan.width + point.lanes.index;
  }
  Evaluator evaluator(loops, std::move(point));
  for (const kernel::Store& store : task.block().stores) evaluator.preload(store.value, true);
  loops.wait_for_inputs();
  for (const kernel::Store& store : task.block().stores) evaluator.preload(store.value, false);
  evaluator.store_results();
  return std::move(loops).finish();
}

}  // namespace lissom::schedule::gpu
