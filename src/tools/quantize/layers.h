// The nodes of a model that can run in INT8, and the operands that each then wants as codes.
#pragma once

#include <unordered_map>

#include "onnx/model.h"

namespace lissom::tools::quantize {

// An input of a node of the main graph, by their positions.
struct Edge {
  size_t node = 0;
  size_t input = 0;

  auto operator<=>(const Edge&) const = default;
};

// A convolution or a matrix product.
struct Layer {
  size_t node = 0;
  std::string name;
  std::string op_type;
  std::string obstacle;  // Why it cannot be quantised. If there is one, the rest is empty.

  Tensor weights;
  std::optional<int> axis;  // Of its output channels; none if one scale must do for all.
  std::optional<Tensor> bias;
  // Its own input first. A convolution also has the residual that is added to its result, and the
  // input of an average pool that is all that reads that.
  std::vector<Edge> edges;
};

// A graph whose nodes are in running order, and what is known of its values. It borrows the graph.
class Network {
 public:
  explicit Network(const onnx::Graph& graph);

  const onnx::Graph& graph() const { return graph_; }
  const std::vector<Layer>& layers() const { return layers_; }
  const std::string& tensor(Edge edge) const { return graph_.nodes[edge.node].inputs[edge.input]; }

  // Whether it depends on the elements of an input.
  bool varies(const std::string& tensor) const { return facts(tensor).varies; }
  bool follows_convolution(const std::string& tensor) const { return facts(tensor).is_image; }
  // The nodes that need its elements, not only its shape.
  const std::vector<Edge>& readers(const std::string& tensor) const {
    return facts(tensor).readers;
  }
  // Whether an output or a subgraph has it.
  bool escapes(const std::string& tensor) const { return facts(tensor).escapes; }

 private:
  struct Facts {
    std::optional<Tensor> constant;
    bool varies = false;
    bool is_image = false;
    int latest = -1;        // The last of the layers that it follows from.
    bool is_fused = false;  // Only elementwise nodes lie between that layer and it.
    std::vector<Edge> readers;
    bool escapes = false;
  };

  const Facts& facts(const std::string& tensor) const;
  Facts follow(size_t position);
  Layer make_layer(size_t position) const;
  Layer* host_of(const std::string& tensor);
  void claim_edges(size_t position);

  const onnx::Graph& graph_;
  std::unordered_map<std::string, Facts> facts_;
  std::vector<Layer> layers_;
};

bool is_layer(const onnx::Node& node);
// Whether it is one of these standard operators.
bool is_any_of(const onnx::Node& node, std::initializer_list<std::string_view> types);

template <class T>
T attribute_or(const onnx::Node& node, std::string_view name, const T& otherwise) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? *value : otherwise;
}

// The values of the graph around it that a node's subgraphs use.
std::vector<std::string> captured_by(const onnx::Node& node);

}  // namespace lissom::tools::quantize
