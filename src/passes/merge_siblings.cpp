#include <unordered_map>

#include "base/str.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "graph/origin.h"
#include "passes/linear.h"
#include "passes/merge_packed_siblings.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// The layers that read one value.
struct Siblings {
  std::vector<Linear> layers;
  Value merged;  // Their results side by side, in the new function.
};

// Where a layer's result lies in that of its siblings.
struct Place {
  Siblings* siblings;
  int64_t start;
};

// They are laid out as the first is, so that whole rows of memory are copied.
Tensor join_weights(const std::vector<Linear>& layers, int64_t width) {
  const Tensor& first = *layers[0].weights;
  const int64_t depth = first.shape()[0];
  const bool by_columns = first.strides()[0] < first.strides()[1];
  const Tensor joined = by_columns ? transposed(Tensor(first.dtype(), {width, depth}))
                                   : Tensor(first.dtype(), {depth, width});
  int64_t start = 0;
  for (const Linear& layer : layers) {
    Tensor part =
        joined.view(layer.weights->shape(), joined.strides(), start * joined.strides()[1]);
    if (by_columns) {
      transposed(part).copy_from(transposed(*layer.weights));
    } else {
      part.copy_from(*layer.weights);
    }
    start += layer.width();
  }
  return joined;
}

// A layer with no bias gets -0.0, which changes no number that it is added to.
Tensor join_biases(const std::vector<Linear>& layers, int64_t width, int rank) {
  Tensor::Sizes shape(rank, 1);
  shape.back() = width;
  Tensor joined(layers[0].weights->dtype(), shape);
  int64_t start = 0;
  for (const Linear& layer : layers) {
    if (layer.bias != nullptr) {
      joined.view(layer.bias->shape(), joined.strides(), start).copy_from(*layer.bias);
    } else {
      for (int64_t i = 0; i < layer.width(); ++i) joined.set_float(start + i, -0.0);
    }
    start += layer.width();
  }
  return joined;
}

Value build_merged(Builder& build, const std::vector<Linear>& layers, const Value& input) {
  int64_t width = 0;
  bool has_bias = false;
  std::vector<std::string_view> origins;
  for (const Linear& layer : layers) {
    if (!layer.origin.empty()) origins.emplace_back(layer.origin);
    width += layer.width();
    has_bias |= layer.bias != nullptr;
  }
  build.set_origin(join(origins, graph::kWith));
  const Value product = build(MatMul{}, {input, build(Constant{join_weights(layers, width)})});
  if (!has_bias) return product;
  const Value bias = build(Constant{join_biases(layers, width, product.rank())});
  return build(Map{kernel::Function::Add}, {product, build(Broadcast{product.shape()}, {bias})});
}

}  // namespace

Function merge_siblings(const Function& function) {
  const Uses uses(function);
  std::unordered_map<Value, Siblings> by_input;
  for (const auto& node : function.nodes) {
    if (const auto layer = as_linear(*node, uses))
      by_input[node->operands[0]].layers.push_back(*layer);
  }
  std::erase_if(by_input, [](const auto& entry) { return entry.second.layers.size() < 2; });
  std::unordered_map<const Node*, Place> places;
  for (auto& [input, siblings] : by_input) {
    int64_t start = 0;
    for (const Linear& layer : siblings.layers) {
      places[layer.last] = {&siblings, start};
      start += layer.width();
    }
  }

  const auto rewrite = [&](Builder& build, const Node& node, const std::vector<Value>& operands) {
    if (node.op.as<MatMul>() != nullptr) {
      const auto found = by_input.find(node.operands[0]);
      if (found != by_input.end() && !found->second.merged) {
        found->second.merged = build_merged(build, found->second.layers, operands[0]);
        build.set_origin(node.origin);
      }
    }
    const auto found = places.find(&node);
    if (found == places.end()) return Value{};
    const auto& [siblings, start] = found->second;
    const Type& type = node.results[0];
    const Slice part{.axis = type.rank() - 1, .start = start, .count = type.shape.back()};
    return spelled_as(build, build(part, {siblings->merged}), type.shape);
  };
  return remove_dead_code(merge_packed_siblings(rebuild(function, rewrite)));
}

}  // namespace lissom::passes
