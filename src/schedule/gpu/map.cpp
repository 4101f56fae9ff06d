// Any block on a GPU: a thread for each vector of results, in the order of memory.
#include "schedule/evaluator.h"
#include "schedule/generic.h"
#include "schedule/gpu/vector_width.h"

namespace lissom::schedule::gpu {
namespace {

constexpr int kThreads = 128;

// A small launch is over soonest when many threads each do a little.
int choose_width(const Task& task, const Axes& axes) {
  if (axes.indices.empty()) return 1;
  int width = widest_vector(task, axes.indices.back().extent());
  const int64_t enough = int64_t{task.target.multiprocessors} * kThreads;
  while (width > 2 && task.estimate(axes.size()) / width < enough) width /= 2;
  return width;
}

}  // namespace

std::optional<Scheduled> map(const Task& task) {
  const Axes axes = {axes_in_store_order(task)};
  const Lanes lanes(choose_width(task, axes));
  const Dim vectors = axes.size() / lanes.width;

  Loops loops(task, "map");
  const Dim block = loops.grid_index("block", ceil_div(vectors, kThreads));
  const Dim number = block * kThreads + loops.thread_index(kThreads);
  Point point = {.lanes = lanes, .guard = less(number, vectors)};
  if (is_multiple(vectors, kThreads)) point.guard = 1;
  axes.bind(loops.bind_index("vector", number, vectors) * lanes.width + lanes.index, point.axes);
  Evaluator evaluator(loops, std::move(point));
  for (const kernel::Store& store : task.block().stores) evaluator.preload(store.value, true);
  loops.wait_for_inputs();
  for (const kernel::Store& store : task.block().stores) evaluator.preload(store.value, false);
  evaluator.store_results();
  return std::move(loops).finish();
}

}  // namespace lissom::schedule::gpu
