#include "passes/match.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/reductions.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::passes {

using graph::Value;

bool is_map(const Value& value, kernel::Function function) {
  const auto* map = value.made_by<graph::Map>();
  return map != nullptr && map->function == function;
}

bool reduces_rows(const Value& value, kernel::Reducer reducer) {
  const auto* reduce = value.made_by<graph::Reduce>();
  return reduce != nullptr && reduce->reducer == reducer &&
         reduce->axes == std::vector<int64_t>{value.rank() - 1};
}

Value before_broadcast(const Value& value) {
  return value.made_by<graph::Broadcast>() != nullptr ? value.operand(0) : value;
}

const Tensor* constant_of(const Value& value) {
  const auto* constant = value.made_by<graph::Constant>();
  return constant != nullptr ? &constant->value : nullptr;
}

std::optional<double> scalar_of(const Value& value) {
  const Tensor* tensor = constant_of(before_broadcast(value));
  if (tensor == nullptr || tensor->count() != 1) return {};
  return tensor->get_float(0);
}

bool is_all(Value value, double number) {
  while (value.node->op.is_view()) value = value.operand(0);
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr) return false;
  for (int64_t i = 0; i < tensor->count(); ++i) {
    if (tensor->get_float(i) != number) return false;
  }
  return true;
}

std::optional<Tensor::Sizes> static_sizes(const Shape& shape) {
  Tensor::Sizes sizes;
  for (const Dim& size : shape) {
    if (!size.is_constant()) return {};
    sizes.push_back(size.value());
  }
  return sizes;
}

Value spelled_as(graph::Builder& build, const Value& value, const Shape& shape) {
  return value.shape() == shape ? value : build(graph::MatchCast{shape}, {value});
}

Uses::Uses(const graph::Function& function) : users_(graph::find_users(function)) {
  for (const graph::Output& output : function.outputs) {
    users_[output.value.node->position].push_back(nullptr);
  }
}

int Uses::count(const Value& value) const {
  return static_cast<int>(users_[value.node->position].size());
}

const graph::Node* Uses::only_user(const Value& value) const {
  return count(value) == 1 ? users_[value.node->position][0] : nullptr;
}

}  // namespace lissom::passes
