#include "tools/picture.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/str.h"
#include "graph/ops/host.h"
#include "graph/ops/offload.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/origin.h"

namespace lissom::tools {
namespace {

using graph::Node;
using graph::Value;
using Frame = Picture::Frame;
using Kind = Picture::Box::Kind;
using Boxes = std::set<int>;

std::vector<std::string> lines_for(std::string_view title, const Node& node) {
  constexpr size_t kMostNamed = 4;
  const std::vector<std::string_view> names = graph::node_names(node.origin);
  std::vector<std::string> lines = {std::string(title)};
  for (size_t i = 0; i < std::min(names.size(), kMostNamed); ++i) lines.emplace_back(names[i]);
  if (names.size() > kMostNamed) lines.push_back(str("and {} more", names.size() - kMostNamed));
  return lines;
}

class Painter {
 public:
  explicit Painter(const graph::Module& module) : module_(module) {}

  Picture run() && {
    Frame& whole = picture_.whole;
    for (const Value input : module_.main.inputs) {
      writers_[input] = {add_box(whole, Kind::Port, {input.made_by<graph::Input>()->label})};
    }
    add_nodes(module_.main, whole);
    for (const auto& [name, value] : module_.main.outputs) {
      add_arrows(value, add_box(whole, Kind::Port, {name}));
    }
    return std::move(picture_);
  }

 private:
  int add_box(Frame& frame, Kind kind, std::vector<std::string> lines) {
    frame.boxes.push_back({boxes_, kind, std::move(lines)});
    return boxes_++;
  }

  Boxes& writers_of(Value value) { return writers_[storage_of(value)]; }

  void add_arrows(Value value, int reader) {
    for (const int writer : writers_of(value)) {
      if (!joined_.emplace(writer, reader).second) continue;
      picture_.arrows.push_back({writer, reader, str("{}", value.type())});
    }
  }

  void add_nodes(const graph::Function& function, Frame& frame) {
    for (const auto& node : function.nodes) {
      if (const auto* call = node->op.as<graph::Call>()) {
        add_call(*node, module_.kernels.at(call->kernel), frame);
      } else if (const auto* offload = node->op.as<graph::Offload>()) {
        add_offload(*node, *offload, frame);
      } else if (node->op.on_host()) {
        add_host_operation(*node, frame);
      } else if (!node->operands.empty() && node->op.as<graph::View>() == nullptr) {
        add_operation(*node, Kind::Kernel, spelling(node->op), frame);
      }
    }
  }

  // Several kernels may fill one storage, as they do a concat. One that updates it hides the
  // others.
  void add_call(const Node& node, const kernel::Kernel& kernel, Frame& frame) {
    const int box = add_box(frame, Kind::Kernel, lines_for(kernel.name, node));
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const kernel::BufferNode& parameter = *kernel.parameters[i];
      if (parameter.scope != kernel::Scope::Output || parameter.is_inout) {
        add_arrows(node.operands[i], box);
      }
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (kernel.parameters[i]->scope != kernel::Scope::Output) continue;
      Boxes& writers = writers_of(node.operands[i]);
      if (kernel.parameters[i]->is_inout) writers.clear();
      writers.insert(box);
    }
  }

  void add_offload(const Node& node, const graph::Offload& offload, Frame& frame) {
    const graph::Function& body = *offload.body[0];
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      writers_[body.inputs[i]] = writers_of(node.operands[i]);
    }
    add_body(node, body, str("region {}: {}", regions_++, offload.library), frame);
  }

  int add_operation(const Node& node, Kind kind, std::string_view title, Frame& frame) {
    const int box = add_box(frame, kind, lines_for(title, node));
    for (const Value operand : node.operands) add_arrows(operand, box);
    if (regions_of(node.op) != nullptr) return box;
    for (int i = 0; i < std::ssize(node.results); ++i) writers_[node.result(i)] = {box};
    return box;
  }

  void add_host_operation(const Node& node, Frame& frame) {
    const auto* external = node.op.as<graph::External>();
    const std::string title(external != nullptr ? external->function : spelling(node.op));
    const int box = add_operation(node, Kind::Host, title, frame);
    const graph::Regions* bodies = regions_of(node.op);
    for (size_t i = 0; bodies != nullptr && i < bodies->size(); ++i) {
      const graph::Function& body = *(*bodies)[i];
      for (const Value input : body.inputs) writers_[input] = {box};
      add_body(node, body, bodies->size() == 1 ? title : i == 0 ? "then" : "else", frame);
    }
  }

  // A loop's body may give a condition after the loop's results.
  void add_body(const Node& node, const graph::Function& body, std::string title, Frame& frame) {
    add_nodes(body, frame.frames.emplace_back(Frame{std::move(title)}));
    for (int i = 0; i < std::ssize(node.results); ++i) {
      const Boxes inner = writers_of(body.outputs[i].value);
      writers_[node.result(i)].insert(inner.begin(), inner.end());
    }
  }

  const graph::Module& module_;
  Picture picture_;
  std::unordered_map<Value, Boxes> writers_;  // By storage.
  std::set<std::pair<int, int>> joined_;
  int boxes_ = 0;
  int regions_ = 0;
};

}  // namespace

Picture picture_of(const graph::Module& fused) { return Painter(fused).run(); }

}  // namespace lissom::tools
