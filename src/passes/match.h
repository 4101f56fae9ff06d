// Questions that several passes ask about values.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace lissom::passes {

// Arithmetic on more elements than this is not done at compile time, but once, while packing.
inline constexpr int64_t kSmallConstant = 4096;

bool is_map(const graph::Value& value, kernel::Function function);
// Whether it is that reduction along the last axis alone.
bool reduces_rows(const graph::Value& value, kernel::Reducer reducer);
// The operand of a Broadcast; any other value itself.
graph::Value before_broadcast(const graph::Value& value);
// The tensor of a Constant, or null.
const Tensor* constant_of(const graph::Value& value);
// The number in every element, if the value is a constant of one element or a broadcast of one.
std::optional<double> scalar_of(const graph::Value& value);
// Whether it is a constant, or a view of one, that has this number in every element.
bool is_all(graph::Value value, double number);
std::optional<Tensor::Sizes> static_sizes(const Shape& shape);

// The value, with sizes that are equal to its own but may be written differently.
graph::Value spelled_as(graph::Builder& build, const graph::Value& value, const Shape& shape);

// Who reads each value of a function. Being an output counts as being read.
class Uses {
 public:
  explicit Uses(const graph::Function& function);
  int count(const graph::Value& value) const;
  // The only node that reads the value; null if there is none, or it is read more than once.
  const graph::Node* only_user(const graph::Value& value) const;

 private:
  std::vector<std::vector<const graph::Node*>> users_;  // Null stands for an output.
};

}  // namespace lissom::passes
