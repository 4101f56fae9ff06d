#include "passes/rules/reshape_groups.h"

namespace lissom::passes {
namespace {

std::vector<int> long_axes(const Shape& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

// Takes from both lists the shortest runs of axes with equal products, or else all the axes.
ReshapeGroup take_group(const Shape& from, std::vector<int>& from_axes, const Shape& to,
                        std::vector<int>& to_axes) {
  const auto take = [](std::vector<int>& axes, ptrdiff_t count) {
    std::vector<int> taken(axes.begin(), axes.begin() + count);
    axes.erase(axes.begin(), axes.begin() + count);
    return taken;
  };
  Dim from_count = 1;
  for (int i = 0; i + 1 < from_axes.size(); ++i) {
    from_count *= from[from_axes[i]];
    Dim to_count = 1;
    for (int j = 0; j + 1 < to_axes.size(); ++j) {
      to_count *= to[to_axes[j]];
      if (from_count == to_count) return {take(from_axes, i + 1), take(to_axes, j + 1)};
    }
  }
  return {take(from_axes, std::ssize(from_axes)), take(to_axes, std::ssize(to_axes))};
}

}  // namespace

std::vector<ReshapeGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<int> from_axes = long_axes(from);
  std::vector<int> to_axes = long_axes(to);
  std::vector<ReshapeGroup> groups;
  while (!from_axes.empty() || !to_axes.empty()) {
    groups.push_back(take_group(from, from_axes, to, to_axes));
  }
  return groups;
}

}  // namespace lissom::passes
