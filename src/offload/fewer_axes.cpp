#include "offload/fewer_axes.h"

#include <map>

#include "graph/compose.h"
#include "graph/ops/views.h"

namespace lissom::offload {
namespace {

using graph::Value;

Value join_axes(graph::Builder& build, const graph::Node& node, const std::vector<Value>& in) {
  const auto* order = node.op.as<graph::Transpose>();
  if (order == nullptr || in[0].rank() <= kHighestRank) return {};
  std::vector<int64_t> firsts;  // Of the runs of axes, in the result's order.
  std::map<int64_t, Dim> sizes;
  int64_t next = -1;
  for (const int64_t axis : order->perm) {
    if (axis != next) sizes[firsts.emplace_back(axis)] = 1;
    sizes[firsts.back()] *= in[0].shape()[axis];
    next = axis + 1;
  }
  if (firsts.size() > kHighestRank) return {};
  Shape joined;
  joined.reserve(sizes.size());
  for (const auto& [first, size] : sizes) joined.push_back(size);
  for (int64_t& first : firsts) first = std::distance(sizes.begin(), sizes.find(first));
  const Value moved = transpose(build, reshape(build, in[0], joined), firsts);
  return reshape(build, moved, node.results[0].shape);
}

}  // namespace

graph::Function with_fewer_axes(const graph::Function& function) {
  return rebuild(function, join_axes);
}

}  // namespace lissom::offload
