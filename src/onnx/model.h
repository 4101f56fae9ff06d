// An ONNX model as plain structures, whatever it was read from.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace lissom::onnx {

// Something valid that Lissom cannot hold. It becomes an error only if the model needs it.
struct Unsupported {
  std::string what;  // "a map"
};

struct StringTensor {
  Tensor::Sizes shape;
  std::vector<std::string> elements;
};

using Initializer = std::variant<Unsupported, Tensor, StringTensor>;

// A count, or the name of one that varies. The name may be empty.
using Size = std::variant<std::string, int64_t>;

// A declared value. An attribute that is a type is one with no name.
struct Input {
  std::string name;
  std::variant<Unsupported, DType> dtype = Unsupported{"a value that holds no tensors"};
  std::optional<std::vector<Size>> shape;  // Nothing if even the rank is unknown.
  bool is_optional = false;
  bool is_sequence = false;
};

// In a function's body: whatever the caller gives for its attribute of this name.
struct Reference {
  std::string name;
};

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

using Attribute = std::variant<Unsupported, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor, StringTensor,
                               Subgraph, Input, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;
  std::string domain;  // Empty for the standard operators.
  std::string op_type;
  std::vector<std::string> inputs;  // An empty name is an optional one that is left out.
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string overload;  // Tells functions of one name apart.
};

struct Graph {
  std::vector<Input> inputs;
  std::map<std::string, Initializer> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
};

// An operator that the model defines itself.
struct Function {
  std::optional<int64_t> opset;
  Attributes defaults;
  Graph body;
};

struct Model {
  int64_t opset = 0;  // Of the standard operators.
  Graph graph;
  std::map<std::string, Function> functions;  // By operator_name().
  std::map<std::string, std::string> metadata;
  int64_t ir_version = 0;
};

// "Conv", "com.microsoft.Gelu" or "local.Block:small".
std::string operator_name(const Node& node);

// The element type that has this number in ONNX.
std::variant<Unsupported, DType> element_type(int64_t number);

}  // namespace lissom::onnx
