// What an operator's function sees of its node.
#pragma once

#include <set>

#include "base/error.h"
#include "onnx/fold.h"
#include "onnx/formula.h"
#include "onnx/model.h"

namespace lissom::onnx {

using graph::Value;
using Integers = std::vector<int64_t>;

// It notes which inputs and attributes are looked at. One that is not might change the node's
// meaning, so the node is then refused.
class Context {
 public:
  // `inputs` has a null value for each that is left out.
  Context(graph::Builder& build, Folder& folder, const Node& node, int64_t opset,
          std::vector<Value> inputs);

  graph::Builder& build;
  const int64_t opset;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int index) const { return index < input_count() && inputs_[index]; }
  Formula input(int index);
  // The elements of an input that must follow from constants and the sizes of the model's inputs.
  Shape sizes(int index);
  // The same for one that must follow from constants alone.
  Tensor constant(int index);
  Integers integers(int index);
  std::optional<Tensor> try_constant(int index);

  bool has(std::string_view attribute) const { return node_.attributes.contains(attribute); }
  // An attribute, which must be there unless it has a default.
  template <class T>
  T get(std::string_view name, std::optional<T> otherwise = {});
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) {
    return get(name, otherwise);
  }
  bool flag(std::string_view name, bool otherwise = false) {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  double real(std::string_view name, double otherwise) { return get<double>(name, otherwise); }
  // A string attribute that is one of `supported`; by default the first.
  std::string choice(std::string_view name, const std::vector<std::string>& supported);
  DType dtype(std::string_view name);
  // An attribute that later opsets turned into an input. Nothing if the node has neither.
  std::optional<Shape> attribute_or_input(std::string_view name, int index);

  // Say that an attribute or an input does not bear on the result.
  void ignore(std::string_view attribute) { used_attributes_.emplace(attribute); }
  void ignore_input(int index) { used_inputs_.insert(index); }
  void refuse_unused() const;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  Formula operator()(Value value) const { return {build, value}; }
  Formula operator()(graph::Op op, std::vector<Value> operands = {}) const {
    return {build, build(std::move(op), std::move(operands))};
  }

 private:
  Folder& folder_;
  const Node& node_;
  std::vector<Value> inputs_;
  std::set<int> used_inputs_;
  std::set<std::string, std::less<>> used_attributes_;
};

// Counts a negative axis from the end, and checks the range.
int64_t normalize_axis(int64_t axis, int64_t rank);
// The same for distinct axes, in the order given.
Integers normalize_axes(const Shape& axes, int64_t rank);
// first, first + 1, ..., end - 1.
Integers axes_between(int64_t first, int64_t end);
// The values of sizes that must be constant.
Integers constants_in(const Shape& sizes);

// 0, 1, ..., count - 1 along one axis of a tensor of the given rank.
Formula positions(Context& cx, const Dim& count, int64_t axis, int rank);

}  // namespace lissom::onnx
