// Each node gets a stage, which is even for ours and odd for the library's, and is the lowest that
// is not below those of what it depends on. A region is an odd stage, so regions form no cycle.
#include "offload/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "dim/analysis.h"
#include "graph/ops/host.h"
#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::offload {
namespace {

using graph::Node;
using graph::Value;

template <class... Ops>
bool is(const Node& node) {
  return ((node.op.as<Ops>() != nullptr) || ...);
}

// Nobody would look for these in a region.
bool computes_nothing(const Node& node) {
  using namespace graph;  // NOLINT(google-build-using-namespace)
  return is<Input, Constant, Sizes, Check, Bind, Read, Narrow, ToDevice, Offload>(node);
}

bool is_placed(const Node& node) {
  return std::ranges::any_of(node.results, [](const graph::Type& type) { return !!type.device; });
}

bool comes_first(Value a, Value b) {
  return std::pair(a.node->position, a.index) < std::pair(b.node->position, b.index);
}
using Values = std::set<Value, decltype(&comes_first)>;

class Partitioner {
 public:
  Partitioner(const graph::Function& function, const Backend& backend)
      : function_(function), backend_(backend), uses_(function), places_(function.nodes.size()) {
    for (const graph::Output& output : function.outputs) of(*output.value.node).is_output = true;
  }

  std::vector<Part> run(const OnRefusal& on_refusal) && {
    for (const auto& node : function_.nodes) ask_about(*node, on_refusal);
    for (const auto& node : function_.nodes) {
      decide_floating(*node);
      if (backend_.joins_claims()) choose_stage(*node);
    }
    if (!backend_.joins_claims()) stage_patterns();
    return gather_parts();
  }

 private:
  struct Place {
    const Node* last = nullptr;  // Of the claim that it is in.
    bool is_output = false;
    bool is_fixed = false;  // It follows from constants and sizes.
    bool floats = false;    // It is in no stage, but is copied to those that use it.
    int stage = 0;
  };

  Place& of(const Node& node) { return places_[node.position]; }

  void ask_about(const Node& node, const OnRefusal& on_refusal) {
    if (computes_nothing(node) || of(node).last != nullptr) return;
    Claim claim = node.op.on_host() ? Claim{.refusal = "the host runs it"}
                  : is_placed(node) ? Claim{.refusal = "the model places it on a device"}
                                    : backend_.claim(node, uses_, function_);
    // Two patterns may end alike, as a sum of two products does. The first then takes the end.
    const auto is_taken = [&](const Node* member) { return of(*member).last != nullptr; };
    claim.nodes.erase(std::ranges::find_if(claim.nodes, is_taken), claim.nodes.end());
    for (const Node* member : claim.nodes) of(*member).last = claim.nodes.back();
    if (claim.nodes.empty() && (backend_.joins_claims() || !repeats_a_constant(node))) {
      on_refusal(node, claim.refusal);
    }
  }

  static bool repeats_a_constant(const Node& node) {
    return is<graph::Broadcast>(node) && is<graph::Constant>(*node.operands[0].node);
  }

  // A border must not store a broadcast or a weight, nor part a dequantize from its reader.
  void decide_floating(const Node& node) {
    Place& place = of(node);
    if (is<graph::Constant, graph::Sizes>(node)) {
      place.is_fixed = place.floats = true;
    } else if (!backend_.joins_claims()) {
      place.floats = repeats_a_constant(node);
    } else if (place.last != nullptr && !place.is_output) {
      place.is_fixed =
          std::ranges::all_of(node.operands, [&](Value v) { return of(*v.node).is_fixed; });
      place.floats =
          place.is_fixed || is<graph::Broadcast, graph::Dequantize, graph::MatchCast>(node);
    }
  }

  // The host's operations keep their order, and nothing moves to before an effect.
  void choose_stage(const Node& node) {
    int stage = node.op.on_host() ? last_host_stage_ : last_effect_stage_;
    for (const Value operand : node.operands) stage = std::max(stage, of(*operand.node).stage);
    for (const Dim& symbol : symbols_used_by(node)) stage = std::max(stage, bound_at_[symbol]);
    Place& place = of(node);
    if (!place.floats && (stage % 2 == 1) != (place.last != nullptr)) ++stage;
    place.stage = stage;
    for (const Dim& symbol : symbols_bound_by(node.op)) bound_at_[symbol] = stage;
    if (node.op.on_host()) last_host_stage_ = stage;
    if (node.op.has_effect()) last_effect_stage_ = stage;
  }

  // A pattern runs where its last node stood, and nothing else moves.
  void stage_patterns() {
    int ours = 0;
    for (const auto& node : function_.nodes) {
      of(*node).stage = of(*node).last == node.get() ? (ours += 2) - 1 : ours;
    }
    for (const auto& node : function_.nodes) {
      if (const Node* last = of(*node).last) of(*node).stage = of(*last).stage;
    }
  }

  // Adds the floating nodes that the nodes or the `wanted` values need, and gives the values that
  // all of them take from other nodes.
  Values close(std::vector<const Node*>& nodes, std::vector<Value> wanted) {
    std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
    for (const Node* node : nodes)
      wanted.insert(wanted.end(), node->operands.begin(), node->operands.end());
    Values taken(comes_first);
    while (!wanted.empty()) {
      const Value value = wanted.back();
      wanted.pop_back();
      if (members.contains(value.node)) continue;
      if (!of(*value.node).floats) {
        taken.insert(value);
        continue;
      }
      members.insert(value.node);
      nodes.push_back(value.node);
      wanted.insert(wanted.end(), value.node->operands.begin(), value.node->operands.end());
    }
    std::ranges::sort(nodes, {}, &Node::position);
    return taken;
  }

  std::vector<Part> gather_parts() {
    std::map<int, Part> parts;
    std::vector<const Node*> ours;
    for (const auto& node : function_.nodes) {
      const Place& place = of(*node);
      if (!place.floats)
        (place.stage % 2 == 0 ? ours : parts[place.stage].nodes).push_back(node.get());
    }
    std::vector<Value> outputs;
    outputs.reserve(function_.outputs.size());
    for (const graph::Output& output : function_.outputs) outputs.push_back(output.value);
    Values crossing = close(ours, outputs);
    for (auto& [stage, region] : parts) {
      const Values inputs = close(region.nodes, {});
      region.is_region = true;
      region.inputs.assign(inputs.begin(), inputs.end());
      crossing.insert(inputs.begin(), inputs.end());
    }
    for (const Value value : crossing) {
      const int stage = of(*value.node).stage;
      if (stage % 2 == 1) parts.at(stage).outputs.push_back(value);
    }
    for (const Node* node : ours) parts[(of(*node).stage + 1) / 2 * 2].nodes.push_back(node);

    std::vector<Part> ordered;
    ordered.reserve(parts.size());
    for (auto& [stage, part] : parts) ordered.push_back(std::move(part));
    return ordered;
  }

  const graph::Function& function_;
  const Backend& backend_;
  passes::Uses uses_;
  std::vector<Place> places_;
  std::unordered_map<Dim, int> bound_at_;
  int last_host_stage_ = 0;
  int last_effect_stage_ = 0;
};

}  // namespace

Shape symbols_used_by(const Node& node) {
  Shape symbols;
  const auto add = [&](const Shape& sizes) {
    for (const Dim& size : sizes) {
      if (size.is_constant()) continue;
      for (const Dim& symbol : symbols_in(size)) {
        if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
      }
    }
  };
  add(sizes_in(node.op));
  for (const graph::Type& result : node.results) add(result.shape);
  for (const Value operand : node.operands) {
    add(operand.shape());
    if (const auto* sizes = operand.made_by<graph::Sizes>()) add(sizes->elements);
  }
  return symbols;
}

std::vector<Part> partition(const graph::Function& function, const Backend& backend,
                            const OnRefusal& on_refusal) {
  return Partitioner(function, backend).run(on_refusal);
}

}  // namespace lissom::offload
