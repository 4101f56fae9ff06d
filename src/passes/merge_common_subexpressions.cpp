#include <unordered_map>

#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

struct Computation {
  Op op;
  std::vector<Value> operands;

  // Weights are told apart by where they lie, so that their bytes are never read.
  const Tensor* weights() const {
    const auto* constant = op.as<Constant>();
    const bool large = constant != nullptr && constant->value.count() > kSmallConstant;
    return large ? &constant->value : nullptr;
  }

  bool operator==(const Computation& other) const {
    const Tensor* a = weights();
    const Tensor* b = other.weights();
    if (a != nullptr && b != nullptr && (a->data() != b->data() || a->strides() != b->strides())) {
      return false;
    }
    return operands == other.operands && op == other.op;
  }
};

struct HashComputation {
  size_t operator()(const Computation& computation) const {
    const Tensor* weights = computation.weights();
    if (weights != nullptr) return std::hash<const void*>()(weights->data());
    size_t combined = hash(computation.op);
    for (const Value& operand : computation.operands) {
      combined = combined * 31 + std::hash<Value>()(operand);
    }
    return combined;
  }
};

}  // namespace

Function merge_common_subexpressions(const Function& function) {
  std::unordered_map<Computation, Value, HashComputation> known;
  return rebuild(
      function, [&](Builder& build, const Node& node, const std::vector<Value>& operands) {
        const bool is_distinct = node.op.as<Input>() != nullptr || node.op.as<Alloc>() != nullptr;
        if (is_distinct || node.op.has_effect() || node.op.on_host() || node.results.size() != 1)
          return Value{};
        Value& value = known[{node.op, operands}];
        if (!value) value = build(node.op, operands);
        return value;
      });
}

}  // namespace lissom::passes
