#include <algorithm>
#include <unordered_set>

#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/sources.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

void note_symbols(const Node& node, std::unordered_set<Dim>& needed) {
  for (const Dim& size : sizes_in(node.op)) {
    for (const Dim& symbol : symbols_in(size)) needed.insert(symbol);
  }
  if (const Regions* regions = regions_of(node.op)) {
    for (const auto& region : *regions) {
      for (const auto& inner : region->nodes) note_symbols(*inner, needed);
    }
  }
}

bool may_fail(const Node& node) {
  if (const auto* narrow = node.op.as<Narrow>()) return narrow->may_fail(node.operands[0].type());
  const auto has_check = [](const auto& function) {
    return std::ranges::any_of(function->nodes, [](const auto& inner) { return may_fail(*inner); });
  };
  if (const Regions* regions = regions_of(node.op)) return std::ranges::any_of(*regions, has_check);
  // An Invoke is left to be inlined, after which its checks are in sight.
  return node.op.as<Check>() != nullptr || node.op.as<Invoke>() != nullptr;
}

// By position. A kernel that has no result is there for what it writes.
std::vector<bool> find_live(const Function& function) {
  const auto on_host = [](const auto& node) { return node->op.on_host(); };
  const bool binds_symbols = std::ranges::any_of(function.nodes, on_host);
  std::unordered_set<Dim> needed;
  const auto is_needed = [&](const Dim& symbol) { return needed.contains(symbol); };

  std::vector<bool> live(function.nodes.size());
  for (const Output& output : function.outputs) live[output.value.node->position] = true;
  for (size_t i = live.size(); i-- > 0;) {
    const Node& node = *function.nodes[i];
    const bool writes = node.results.empty() && !node.op.on_host();
    if (writes || node.op.has_effect() || may_fail(node) || node.op.as<Input>() != nullptr ||
        std::ranges::any_of(symbols_bound_by(node.op), is_needed)) {
      live[i] = true;
    }
    if (!live[i]) continue;
    for (const Value& operand : node.operands) live[operand.node->position] = true;
    if (binds_symbols) note_symbols(node, needed);
  }
  return live;
}

}  // namespace

Function remove_dead_code(const Function& function) {
  const std::vector<bool> live = find_live(function);
  return copy_nodes(function, [&](Builder& build, const Node& node, std::vector<Value> operands) {
    if (!live[node.position]) return std::vector<Value>();
    return results_of(build.add(node.op, std::move(operands)));
  });
}

}  // namespace lissom::passes
