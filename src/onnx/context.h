// What an operator's function sees of its node.
#pragma once

#include <functional>
#include <set>

#include "base/error.h"
#include "graph/control.h"
#include "onnx/formula.h"
#include "onnx/model.h"

namespace lissom::onnx {

using graph::Value;
using Integers = std::vector<int64_t>;

class Facts;
struct Operator;

// What all the nodes of a model share.
struct Surroundings {
  graph::Builder& build;
  Facts& facts;
  std::optional<uint64_t> seed;
};

// It notes which inputs and attributes are looked at. One that is not might change the node's
// meaning, so the node is then refused.
//
// An operator that asks for what only a run can tell, such as an unknown rank, is called again for
// each answer, in a branch of its own. An Error in such a branch fails only the runs that take it.
class Context {
 public:
  using ImportGraph =
      std::function<std::vector<Value>(const Graph& graph, const std::vector<Value>& inputs)>;

  // `inputs` has a null value for each that is left out.
  Context(Surroundings& shared, const Node& node, int64_t opset, std::vector<Value> inputs,
          const ImportGraph& import_graph);
  std::vector<Value> run(const Operator& entry) &&;

  graph::Builder& build;
  const int64_t opset;
  const std::optional<uint64_t> seed;  // The compiler's option.

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int index) const { return index < input_count() && inputs_[index]; }
  // A tensor, whose rank is decided if it was unknown.
  Formula input(int index);
  // As it is: maybe a sequence, an optional value or a tensor of unknown rank.
  Value any_input(int index);
  Formula with_rank(Value tensor);
  Formula as_scalar(Value tensor);

  // The elements of an integer or bool input. Unless they follow from constants and the sizes of
  // the model's inputs, the host reads them during the run, and takes those beyond 2^48 for 2^48.
  // Their number is decided if it is neither constant nor given.
  Shape sizes(int index, std::optional<int64_t> count = {});
  Shape sizes_of(Value tensor, std::optional<int64_t> count = {});
  Dim size(int index) { return sizes(index, 1)[0]; }

  // The value of a size that lies between two small numbers. It must be a size of an input, or come
  // from the elements of one. Each value costs a branch, so arithmetic on sizes is better.
  int64_t decide(const Dim& size, int64_t least, int64_t most);
  std::vector<Value> choose(std::vector<graph::Case> cases);

  // Nothing unless the input follows from constants alone.
  std::optional<Tensor> try_constant(int index);

  // Builds the nodes of a graph that is an attribute, and gives its outputs.
  std::vector<Value> import_graph(std::string_view attribute, const std::vector<Value>& inputs);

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
  DType dtype(std::string_view name, std::optional<DType> otherwise = {});
  // An attribute that later opsets turned into an input. Nothing if the node has neither.
  std::optional<Shape> attribute_or_input(std::string_view name, int index);

  // Say that an attribute or an input does not bear on the result.
  void ignore(std::string_view attribute) { used_attributes_.emplace(attribute); }
  void ignore_input(int index) { used_inputs_.insert(index); }

  bool has_output(int index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }
  const Node& node() const { return node_; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  Formula operator()(Value value) const { return {build, value}; }
  Formula operator()(graph::Op op, std::vector<Value> operands = {}) const {
    return {build, build(std::move(op), std::move(operands))};
  }

 private:
  void refuse_unused() const;

  Facts& facts_;
  const ImportGraph& import_graph_;
  std::optional<Dim> broadcast_rank_;  // Of the inputs so far, if the operator is elementwise.
  const Node& node_;
  std::vector<Value> inputs_;
  std::set<int> used_inputs_;
  std::set<std::string, std::less<>> used_attributes_;
};

Value value_of(graph::Builder& build, const Initializer& initializer);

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
