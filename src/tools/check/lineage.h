// Tells which node of a model as it was imported a node of its optimised form stands for. Passes
// hand origins on, so each imported node gets a number, its tag, in its origin.
#pragma once

#include <functional>
#include <optional>

#include "graph/graph.h"

namespace lissom::tools {

using Tag = int64_t;

// The tag of the node whose rewriting made this one.
std::optional<Tag> tag_of(const graph::Node& node);

class Lineage {
 public:
  explicit Lineage(const graph::Function& imported);

  // A copy with the tags, to compile.
  graph::Module module() const;
  const graph::Function& function() const { return function_; }

  int64_t count() const { return std::ssize(nodes_); }
  const graph::Node& node(Tag tag) const { return *nodes_[tag]; }
  // The node's origin as it was, and the name of its ONNX node.
  std::string origin(Tag tag) const;
  std::string name(Tag tag) const;
  // Whether it is a result of its ONNX node, rather than a step inside that.
  bool is_visible(Tag tag) const { return is_visible_[tag]; }

  // Visits, once each, the nodes that these follow from, across regions too. It goes on past a node
  // if `visit` says so.
  void walk_back(std::vector<Tag> from, const std::function<bool(Tag)>& visit) const;
  const std::vector<Tag>& sources(Tag tag) const { return sources_[tag]; }

 private:
  void add(const graph::Function& function);
  void add_regions(const graph::Node& node, const graph::Regions& regions);

  graph::Function function_;
  std::vector<const graph::Node*> nodes_;
  std::vector<std::vector<Tag>> sources_;
  std::vector<bool> is_visible_;
};

inline Tag tag_of(graph::Value tagged) { return tag_of(*tagged.node).value_or(0); }

}  // namespace lissom::tools
