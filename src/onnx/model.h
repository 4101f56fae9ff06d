// An ONNX model as plain structures, whatever it was read from.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace lissom::onnx {

// Something valid that Lissom cannot hold. It becomes an error only if the model needs it.
struct Unsupported {
  std::string what;  // "a tensor of strings"
};

using Attribute = std::variant<Unsupported, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, Tensor>;

struct Node {
  std::string name;
  std::string domain;  // Empty for the standard operators.
  std::string op_type;
  std::vector<std::string> inputs;  // An empty name is an optional one that is left out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

// A count, or the name of one that varies. The name may be empty.
using Size = std::variant<std::string, int64_t>;

struct Input {
  std::string name;
  std::variant<Unsupported, DType> dtype = Unsupported{"a value that is not a tensor"};
  std::optional<std::vector<Size>> shape;  // Nothing if even the rank is unknown.
};

struct Model {
  int64_t opset = 0;  // Of the standard operators.
  std::vector<Input> inputs;
  std::map<std::string, std::variant<Unsupported, Tensor>> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  std::map<std::string, std::string> metadata;
};

// The element type that has this number in ONNX.
std::variant<Unsupported, DType> element_type(int64_t number);

}  // namespace lissom::onnx
