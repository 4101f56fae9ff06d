#include "tools/check/lineage.h"

#include <charconv>
#include <unordered_set>

#include "base/str.h"
#include "graph/builder.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/regions.h"
#include "graph/origin.h"

namespace lissom::tools {
namespace {

using graph::Node;
using graph::Value;

constexpr char kBeforeTag = '\x1f';

graph::Function with_tags(const graph::Function& function, Tag& next) {
  const graph::Pass inside = [&](const graph::Function& region) { return with_tags(region, next); };
  return copy_nodes(function,
                    [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
                      const graph::Op op = with_regions(node.op, inside);
                      std::string origin = node.origin;
                      std::erase(origin, kBeforeTag);
                      if (origin.empty())
                        origin = str("operation {} ({})", node.position, op.name());
                      build.set_origin(str("{}{}{}", origin, kBeforeTag, next++));
                      return results_of(build.add(op, std::move(operands)));
                    });
}

}  // namespace

std::optional<Tag> tag_of(const Node& node) {
  const size_t mark = node.origin.find(kBeforeTag);
  if (mark == std::string::npos) return std::nullopt;
  Tag tag = 0;
  std::from_chars(&node.origin[mark + 1], node.origin.data() + node.origin.size(), tag);
  return tag;
}

Lineage::Lineage(const graph::Function& imported) {
  Tag count = 0;
  function_ = with_tags(imported, count);
  nodes_.resize(count);
  sources_.resize(count);
  is_visible_.resize(count);
  add(function_);
}

void Lineage::add(const graph::Function& function) {
  for (const auto& node : function.nodes) {
    const Tag tag = tag_of(node->result());
    nodes_[tag] = node.get();
    for (const Value operand : node->operands) {
      if (origin(tag_of(operand)) != origin(tag)) is_visible_[tag_of(operand)] = true;
      if (node->op.as<graph::If>() == nullptr) sources_[tag].push_back(tag_of(operand));
    }
    if (const graph::Regions* regions = regions_of(node->op)) add_regions(*node, *regions);
  }
  for (const graph::Output& output : function.outputs) is_visible_[tag_of(output.value)] = true;
}

void Lineage::add_regions(const Node& node, const graph::Regions& regions) {
  const auto* loop = node.op.as<graph::Loop>();
  int64_t next = 0;
  for (const auto& region : regions) {
    add(*region);
    for (const Value input : region->inputs) {
      std::vector<Tag>& sources = sources_[tag_of(input)];
      if (loop != nullptr && next < loop->carried)
        sources.push_back(tag_of(region->outputs[next].value));
      sources.push_back(tag_of(node.operands[next++]));
    }
    for (const graph::Output& output : region->outputs) {
      sources_[tag_of(node.result())].push_back(tag_of(output.value));
    }
  }
}

graph::Module Lineage::module() const {
  graph::Module module = {graph::rebuild(function_, [](auto&, auto&, auto&) { return Value(); })};
  graph::for_each_node(function_, [&](const graph::Node& node) {
    const auto* call = node.op.as<graph::KernelCall>();
    if (call != nullptr) module.kernels.try_emplace(call->kernel, *call->definition);
  });
  return module;
}

std::string Lineage::origin(Tag tag) const {
  const std::string& tagged = node(tag).origin;
  return tagged.substr(0, tagged.find(kBeforeTag));
}

std::string Lineage::name(Tag tag) const {
  const std::string text = origin(tag);
  const std::vector<std::string_view> names = graph::node_names(text);
  return names.empty() ? text : std::string(names[0]);
}

void Lineage::walk_back(std::vector<Tag> from, const std::function<bool(Tag)>& visit) const {
  std::unordered_set<Tag> seen;
  while (!from.empty()) {
    const Tag tag = from.back();
    from.pop_back();
    if (!seen.insert(tag).second || !visit(tag)) continue;
    from.insert(from.end(), sources_[tag].begin(), sources_[tag].end());
  }
}

}  // namespace lissom::tools
