#include "schedule/cpu/vectors.h"

#include <algorithm>

namespace lissom::schedule::cpu {

void for_each_vector(Loops& loops, const Dim& extent, int width,
                     const std::function<void(const Dim&, const Lanes&)>& body) {
  const Dim whole = extent / width;
  loops.loop("vector", whole, [&](const Dim& vector) {
    const Lanes lanes(width);
    body(vector * width + lanes.index, lanes);
  });
  const Dim rest = extent % width;
  loops.when(less(0, rest), [&] {
    const Lanes lanes(width, loops.bind("rest", rest));
    body(loops.bind("last", whole) * width + lanes.index, lanes);
  });
}

Piece piece_of(Loops& loops, const Dim& number, int64_t length, const Dim& extent) {
  if (is_multiple(extent, length)) return {number * length, length};
  if (prove_less(extent, length)) return {0, extent};
  return {number * length, loops.bind("count", max(min(extent - number * length, length), 0))};
}

int64_t even_length(const Task& task, const Dim& extent, int64_t wanted) {
  wanted = std::max<int64_t>(wanted, 1);
  const int64_t likely = std::max<int64_t>(task.estimate(extent), 1);
  if (likely <= wanted && !extent.is_constant()) return wanted;
  return divide_up(likely, divide_up(likely, wanted));
}

}  // namespace lissom::schedule::cpu
