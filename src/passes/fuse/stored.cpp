// Chooses the values that are stored. Each step below adds some, and none takes any away.
#include <algorithm>
#include <climits>
#include <map>
#include <ranges>

#include "graph/builder.h"
#include "graph/ops/assemble.h"
#include "graph/ops/cache.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "kernel/walk.h"
#include "passes/fuse/decisions.h"

namespace lissom::passes::fusion {
namespace {

constexpr size_t kLongestEpilogue = 64;
// Costs count the operations of an inlined expression. The first also bounds recursion.
constexpr int kCostliestInlined = 400;
constexpr int kCostliestRepeated = 12;
constexpr int kMostNestedIndexMaps = 4;
// A concat that is inlined asks at each element which of its operands that lies in.
constexpr size_t kWidestInlinedConcat = 32;

// The reduction that an inlined expression holds: over these axes of this shape.
struct Row {
  Shape shape;
  std::vector<int64_t> axes;
  bool operator==(const Row&) const = default;
};

std::optional<Row> row_of(const Node& node) {
  const auto* reduce = node.op.as<graph::Reduce>();
  if (reduce == nullptr) return std::nullopt;
  return Row{node.operands[0].shape(), reduce->axes};
}

// Whether it is a hand-written block that reads operands elsewhere than at its own index.
bool reads_around(const Node& node) {
  return node.op.as<graph::KernelCall>() != nullptr && kind_of(node) != Kind::Elementwise;
}

// Whether the node names an index several times on the way to its operands' indices, so that a
// chain of such nodes has formulas of exponential length.
bool repeats_indices(const Node& node) {
  const auto* broadcast = node.op.as<graph::Broadcast>();
  if (broadcast == nullptr) {
    return node.op.as<graph::Reshape>() != nullptr || kind_of(node) == Kind::Concat ||
           reads_around(node);
  }
  const auto is_decided = [](const Dim& from, const Dim& to) { return from == 1 || from == to; };
  return !std::ranges::equal(node.operands[0].shape(), broadcast->shape, is_decided);
}

class Chooser {
 public:
  explicit Chooser(const graph::Function& function)
      : function_(function),
        decisions_(function),
        users_(graph::find_users(function)),
        inlined_(function.nodes.size()),
        last_host_node_(function.nodes.size()) {}

  Decisions choose(bool carries_moments) && {
    const auto& nodes = function_.nodes;
    for (const graph::Output& output : function_.outputs) hand_over(output.value);
    int host_node = -1;
    for (const auto& node : nodes) {
      if (node->op.on_host()) host_node = node->position;
      if (stands_alone(*node)) {
        for (const Value operand : node->operands) hand_over(operand);
      }
      if (node->op.as<graph::Cache>() != nullptr) hand_over(node->result());
      last_host_node_[node->position] = host_node;
    }
    // Where two anchors meet in a sum, the later takes the sum: its other operand is ready.
    for (const auto& node : nodes | std::views::reverse) {
      if (kind_of(*node) == Kind::Anchor) grow_epilogue(*node);
    }
    for (const auto& node : nodes) {
      if (kind_of(*node) == Kind::Anchor) store_factors(*node);
      if (kind_of(*node) == Kind::Concat) assemble(*node);
    }
    if (carries_moments) find_carriers(function_, decisions_);
    for (const auto& node : nodes) {
      if (!node->results.empty()) limit_inlining(*node);
    }
    store_shared_values();
    return std::move(decisions_);
  }

 private:
  // What a reader takes on by inlining a value.
  struct Inlined {
    int cost = 1;
    int index_maps = 0;  // The most nodes that repeat indices on one path.
    bool reads_memory = true;
    std::optional<Row> row;
  };

  void store(Value value) {
    if (kind_of(*value.node) != Kind::Memory) decisions_[value].is_stored = true;
  }

  void hand_over(Value value) {
    decisions_[value].is_output = true;
    store(value);
  }

  // Takes in users, in their order, and keeps the longest run that only its last value leaves.
  void grow_epilogue(const Node& anchor) {
    std::vector<const Node*> members;
    std::map<int, const Node*> waiting = {{anchor.position, &anchor}};
    // Values with the same frame have the same element of the anchor at the same index.
    std::unordered_map<const Node*, const Node*> frames;
    size_t kept = 0;
    int index_maps = 0;
    while (!waiting.empty() && members.size() < kLongestEpilogue) {
      const Node& node = *waiting.extract(waiting.begin()).mapped();
      const Node* frame = &node == &anchor ? &node : frame_of(node, frames);
      if (frame == nullptr || decisions_[node].anchor != nullptr) break;
      if (repeats_indices(node) && ++index_maps > kMostNestedIndexMaps) break;
      frames[&node] = frame;
      members.push_back(&node);
      if (waiting.empty()) kept = members.size();
      if (decisions_[node].is_output) break;
      for (const Node* user : users_[node.position]) waiting[user->position] = user;
    }
    members.resize(kept);
    if (is_read_as_codes(*members.back())) members.pop_back();
    for (const Node* member : members) decisions_[*member].anchor = &anchor;
    store(members.back()->result());
    kernels_[&anchor] = members.back()->position;
  }

  // Codes take a quarter of the memory, and it costs their readers little to dequantise them.
  bool is_read_as_codes(const Node& node) const {
    const auto is_anchor = [](const Node* user) { return kind_of(*user) == Kind::Anchor; };
    return node.op.as<graph::Dequantize>() != nullptr && !decisions_[node].is_output &&
           std::ranges::none_of(users_[node.position], is_anchor);
  }

  static const Node* frame_of(const Node& node,
                              const std::unordered_map<const Node*, const Node*>& frames) {
    if (is_rearrangement(node)) return &node;
    const auto* call = kind_of(node) == Kind::Other ? node.op.as<graph::KernelCall>() : nullptr;
    if (kind_of(node) != Kind::Elementwise && call == nullptr) return nullptr;
    const Node* frame = nullptr;
    for (int i = 0; i < node.operands.size(); ++i) {
      const auto found = frames.find(node.operands[i].node);
      if (found == frames.end()) continue;
      if (call != nullptr && !call->reads_in_step(i)) return nullptr;
      if (frame != nullptr && frame != found->second) return nullptr;
      frame = found->second;
    }
    return frame;
  }

  void store_factors(const Node& anchor) {
    for (int i = 0; i < anchor.operands.size(); ++i) {
      if (!wanted_minor_axis(anchor, i)) continue;
      Value source = anchor.operands[i];
      bool is_private = true;
      while (!decisions_.in_memory(source) && kind_of(*source.node) == Kind::View) {
        is_private &= is_rearrangement(*source.node);
        source = source.operand(0);
        is_private &= users_[source.node->position].size() == 1;
      }
      // The operand itself can have whatever layout suits the anchor.
      if (!decisions_.in_memory(source)) store(is_private ? anchor.operands[i] : source);
    }
  }

  // Worth it when some operand is stored anyway: its kernel can write into the concat instead.
  void assemble(const Node& concat) {
    const auto is_free = [&](Value operand) {
      const Decision& decision = decisions_[operand];
      // Before a host's node, the size of the concat may not be known yet.
      return kind_of(*operand.node) != Kind::Memory && !decision.is_output &&
             decision.concat == nullptr &&
             last_host_node_[operand.node->position] == last_host_node_[concat.position];
    };
    const auto saves_a_copy = [&](Value operand) {
      return is_free(operand) && decisions_[operand].is_stored;
    };
    const bool is_wide = concat.operands.size() > kWidestInlinedConcat;
    if (!is_wide && std::ranges::none_of(concat.operands, saves_a_copy)) return;
    decisions_[concat].is_stored = decisions_[concat].is_assembled = true;
    for (int i = 0; i < concat.operands.size(); ++i) {
      if (!is_free(concat.operands[i])) continue;
      Decision& decision = decisions_[concat.operands[i]];
      decision.is_stored = true;
      decision.concat = &concat;
      decision.concat_operand = i;
    }
  }

  void limit_inlining(const Node& node) {
    if (kind_of(node) == Kind::Memory || decisions_[node].anchor != nullptr) return;
    if (decisions_[node].carrier != nullptr) {
      decisions_[node].is_statistic = true;
      return;
    }
    Inlined own = {.reads_memory = false, .row = row_of(node)};
    if (const auto* call = node.op.as<graph::KernelCall>()) {
      own.cost = static_cast<int>(post_order(*call->definition->block()).size());
    }
    for (const Value operand : node.operands) {
      const Inlined& part = inlined_[operand.node->position];
      if (repeats_indices(node) && part.index_maps == kMostNestedIndexMaps) store(operand);
      if (decisions_.in_memory(operand)) continue;
      if (!own.row) own.row = part.row;
      if (part.row && part.row != own.row) store(operand);
    }
    for (const Value operand : node.operands) {
      const Inlined part =
          decisions_.in_memory(operand) ? Inlined() : inlined_[operand.node->position];
      own.cost += part.cost;
      own.index_maps = std::max(own.index_maps, part.index_maps);
      own.reads_memory |= part.reads_memory;
    }
    if (repeats_indices(node)) ++own.index_maps;
    decisions_[node].is_statistic = own.row && own.row->shape != node.results[0].shape;
    for (const Value operand : node.operands) {
      decisions_[node].is_statistic |= kind_of(node) == Kind::Elementwise &&
                                       decisions_[operand].is_statistic &&
                                       !decisions_.in_memory(operand);
    }
    const auto cannot_inline = [&](const Node* user) { return !can_inline(own, *user); };
    if (own.cost > kCostliestInlined || std::ranges::any_of(users_[node.position], cannot_inline)) {
      store(node.result());
    }
    inlined_[node.position] = std::move(own);
  }

  bool can_inline(const Inlined& value, const Node& user) const {
    const auto* broadcast = user.op.as<graph::Broadcast>();
    if (!value.row) {
      const bool repeats =
          broadcast != nullptr || user.op.as<graph::Gather>() != nullptr || reads_around(user);
      return !repeats || value.cost <= kCostliestRepeated;
    }
    // A reduction is computed once for each row, so all that follows it must keep to those rows.
    if (decisions_[user].anchor != nullptr) return false;
    if (broadcast != nullptr) return broadcast->shape == value.row->shape;
    return kind_of(user) == Kind::Elementwise || row_of(user) == value.row;
  }

  // Stores what several kernels would otherwise each compute.
  void store_shared_values() {
    constexpr int kNone = -1;
    constexpr int kMany = -2;
    std::vector<int> readers(function_.nodes.size(), kNone);
    std::vector<int> first_readers(function_.nodes.size(), INT_MAX);
    for (const auto& node : function_.nodes | std::views::reverse) {
      const Inlined& inlined = inlined_[node->position];
      const bool is_cheap =
          !inlined.row && (kind_of(*node) == Kind::View || is_unpacked(*node) ||
                           (!inlined.reads_memory && inlined.cost <= kCostliestRepeated));
      int reader = readers[node->position];
      int first = first_readers[node->position];
      Decision& decision = decisions_[*node];
      if (decision.carrier != nullptr) {
        const int kernel = kernels_.at(decision.carrier);
        if (first < kernel) store(node->result());
        decision.is_carried_out = !decision.is_stored && reader != kernel;
        reader = first = kernel;
      }
      if (reader == kMany && !is_cheap && !is_read_as_codes(*node) && !node->results.empty()) {
        store(node->result());
      }
      if (decision.is_stored) reader = first = node->position;
      for (const Value operand : node->operands) {
        first_readers[operand.node->position] =
            std::min(first_readers[operand.node->position], first);
        int& other = readers[operand.node->position];
        other = other == kNone || other == reader ? reader : kMany;
      }
    }
  }

  const graph::Function& function_;
  Decisions decisions_;
  std::vector<std::vector<const Node*>> users_;
  std::vector<Inlined> inlined_;
  std::unordered_map<const Node*, int> kernels_;  // Of anchors: the position of what they store.
  std::vector<int> last_host_node_;               // Up to each position.
};

}  // namespace

Decisions choose_stored_values(const graph::Function& function, bool carries_moments) {
  return Chooser(function).choose(carries_moments);
}

}  // namespace lissom::passes::fusion
