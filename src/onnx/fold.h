// Computes the small values that depend on no input, for operators that need them as attributes.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"

namespace lissom::onnx {

class Folder {
 public:
  // Nothing if the value depends on an input's elements or sizes, or takes much work.
  std::optional<Tensor> fold(graph::Value value);

 private:
  std::optional<Tensor> compute(const graph::Node& node) const;

  std::unordered_map<const graph::Node*, std::optional<Tensor>> folded_;
};

}  // namespace lissom::onnx
