#include "partition.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/str.h"
#include "onnx/order.h"

namespace lissom::ort {
namespace {

// Who makes and who uses each value. A node uses what its bodies capture, too.
class Edges {
 public:
  explicit Edges(const Outline& outline)
      : outline_(outline), graph_(outline.model.graph), used_(graph_.nodes.size()) {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      used_[i] = onnx::names_used_by(graph_.nodes[i]);
      std::erase(used_[i], "");
      for (const std::string_view name : used_[i]) users_[name].push_back(i);
      for (const std::string& name : graph_.nodes[i].outputs) makers_[name] = i;
    }
    makers_.erase("");
  }

  const std::vector<std::string_view>& used_by(size_t node) const { return used_[node]; }

  std::optional<size_t> maker_of(std::string_view name) const {
    const auto found = makers_.find(name);
    return found == makers_.end() ? std::nullopt : std::optional(found->second);
  }

  std::span<const size_t> users_of(std::string_view name) const {
    const auto found = users_.find(name);
    return found == users_.end() ? std::span<const size_t>() : found->second;
  }

  onnx::Model model_of(const Nodes& region) const {
    onnx::Model model{.opset = outline_.model.opset, .ir_version = outline_.model.ir_version};
    const auto is_inside = [&](size_t node) { return std::ranges::binary_search(region, node); };
    std::set<std::string_view> known;
    for (const size_t node : region) {
      for (const std::string_view used : used_[node]) {
        if (known.insert(used).second) declare(std::string(used), model.graph);
      }
      model.graph.nodes.push_back(graph_.nodes[node]);
      for (const std::string& name : graph_.nodes[node].outputs) {
        known.insert(name);
        const bool is_needed = std::ranges::count(graph_.outputs, name) > 0 ||
                               !std::ranges::all_of(users_of(name), is_inside);
        if (is_needed) model.graph.outputs.push_back(name);
      }
    }
    return model;
  }

 private:
  void declare(const std::string& name, onnx::Graph& region) const {
    if (const auto found = graph_.initializers.find(name); found != graph_.initializers.end()) {
      region.initializers.insert(*found);
    } else {
      region.inputs.push_back(outline_.types.at(name));
    }
  }

  const Outline& outline_;
  const onnx::Graph& graph_;
  std::vector<std::vector<std::string_view>> used_;
  std::unordered_map<std::string_view, size_t> makers_;
  std::unordered_map<std::string_view, Nodes> users_;
};

class Partitioner {
 public:
  Partitioner(const Outline& outline, const Rules& rules, Reasons& reasons)
      : outline_(outline), graph_(outline.model.graph), rules_(rules), reasons_(reasons) {}

  // Leaving a node out cuts its region anew, so this goes on until all regions hold.
  std::vector<Nodes> run() && {
    std::vector<Nodes> regions;
    const auto fails = [&](const Nodes& region) { return !holds(region); };
    do {
      regions = by_stage();
    } while (std::ranges::count_if(regions, fails) > 0);

    const auto is_small = [&](const Nodes& region) { return region.size() < rules_.least_nodes; };
    for (const Nodes& region : regions) {
      if (is_small(region)) leave(region, "its region is smaller than min_subgraph_size");
    }
    std::erase_if(regions, is_small);
    return regions;
  }

 private:
  bool is_ours(size_t node) const { return !reasons_[node]; }

  // Our nodes have odd stages and the others even ones, and no node is below those that feed it. So
  // a path that leaves a stage never comes back to it.
  std::vector<int> stages() const {
    std::vector<int> stage(graph_.nodes.size());
    std::vector<bool> is_constant(stage.size());
    for (size_t node = 0; node < stage.size(); ++node) {
      is_constant[node] = is_ours(node);
      for (const std::string_view name : edges_.used_by(node)) {
        const std::optional<size_t> maker = edges_.maker_of(name);
        if (maker) stage[node] = std::max(stage[node], stage[*maker]);
        if (!(maker ? is_constant[*maker] : graph_.initializers.contains(std::string(name)))) {
          is_constant[node] = false;
        }
      }
      if ((stage[node] % 2 == 1) != is_ours(node)) ++stage[node];
    }
    for (size_t node = stage.size(); node-- > 0;) {
      if (is_constant[node]) stage[node] = latest_stage(node, stage).value_or(stage[node]);
    }
    return stage;
  }

  // What follows from weights alone goes to its first user's region, to be a constant there.
  std::optional<int> latest_stage(size_t node, const std::vector<int>& stage) const {
    std::optional<int> latest;
    for (const std::string& name : graph_.nodes[node].outputs) {
      for (const size_t user : edges_.users_of(name)) {
        const int allowed = is_ours(user) ? stage[user] : stage[user] - 1;
        latest = std::min(latest.value_or(allowed), allowed);
      }
    }
    return latest;
  }

  std::vector<Nodes> by_stage() const {
    const std::vector<int> stage = stages();
    std::vector<Nodes> regions;
    for (size_t node = 0; node < stage.size(); ++node) {
      if (!is_ours(node)) continue;
      regions.resize(std::max<size_t>(regions.size(), stage[node] + 1));
      regions[stage[node]].push_back(node);
    }
    std::erase(regions, Nodes());
    return regions;
  }

  // If it does not, at least one of its nodes is left out. An error that is no node's is the
  // user's to hear of, which the compile sees to.
  bool holds(const Nodes& region) {
    const onnx::Model model = edges_.model_of(region);
    if (model.graph.outputs.empty()) {
      leave(region, "nothing uses its results");
    } else if (has_a_sound_border(model.graph, region)) {
      if (!tried_.insert(region).second) return true;  // One that failed never comes again.
      const std::optional<capi::Refusal> refusal = rules_.try_import(model);
      if (!refusal || !refusal->node) return true;
      reasons_[region[*refusal->node]] = refusal->reason;
    }
    return false;
  }

  bool has_a_sound_border(const onnx::Graph& graph, const Nodes& region) {
    bool is_sound = true;
    const auto check = [&](const std::string& name, std::span<const size_t> touching) {
      const std::string reason = rules_.why_not_passed(outline_.types.at(name), is_shared(name));
      if (reason.empty()) return;
      Nodes inside;
      std::ranges::set_intersection(touching, region, std::back_inserter(inside));
      leave(inside, str("\"{}\" is {}, which cannot enter or leave a region", name, reason));
      is_sound = false;
    };
    for (const onnx::Input& input : graph.inputs) check(input.name, edges_.users_of(input.name));
    for (const std::string& name : graph.outputs) check(name, Nodes{*edges_.maker_of(name)});
    return is_sound;
  }

  bool is_shared(const std::string& name) const {
    const std::optional<size_t> maker = edges_.maker_of(name);
    const auto is_others = [&](size_t node) { return !is_ours(node); };
    return (maker && is_others(*maker)) || std::ranges::any_of(edges_.users_of(name), is_others);
  }

  void leave(const Nodes& nodes, const std::string& reason) {
    for (const size_t node : nodes) reasons_[node] = reason;
  }

  const Outline& outline_;
  const onnx::Graph& graph_;
  const Rules& rules_;
  Reasons& reasons_;
  const Edges edges_{outline_};
  std::set<Nodes> tried_;
};

}  // namespace

std::vector<Nodes> partition(const Outline& graph, const Rules& rules, Reasons& reasons) {
  return Partitioner(graph, rules, reasons).run();
}

onnx::Model as_region(const Outline& graph) {
  Nodes all(graph.model.graph.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  return Edges(graph).model_of(all);
}

}  // namespace lissom::ort
