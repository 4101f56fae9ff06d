#include "base/error.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// Rules make nodes, which meet the rules in turn. Past this depth nodes stay as they are made, so
// that no graph can exhaust the stack.
constexpr int kDeepestRewrite = 32;

const std::vector<Rule>& all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const auto& group : {broadcast_rules(), constant_rules(), view_rules(), assemble_rules(),
                              arithmetic_rules(), index_rules()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return rules;
}

// A rule may find that a node fails, as a gather does with a constant index that is out of range.
// The node may lie in a branch that never runs, so it is left to fail by itself.
Value try_rule(const Rule& rule, Rewriter& make, const Value& value) {
  try {
    return rule.apply(make, value);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Value Rewriter::operator()(Op op, std::vector<Value> operands) {
  const Value value = build_(std::move(op), std::move(operands));
  if (depth_ == kDeepestRewrite) return value;
  ++depth_;
  const Value simplified = apply_rules(value);
  --depth_;
  return simplified;
}

Value Rewriter::apply_rules(const Value& value) {
  for (const Rule& rule : all_rules()) {
    const Value result = try_rule(rule, *this, value);
    if (!result) continue;
    ensure(result.dtype() == value.dtype() && result.rank() == value.rank(),
           "{}: the rule '{}' turned {} into {}", value.node->origin, rule.name, value.type(),
           result.type());
    return spelled_as(build_, result, value.shape());
  }
  return value;
}

Function simplify(const Function& function) {
  return remove_dead_code(
      rebuild(function, [](Builder& build, const Node& node, const std::vector<Value>& operands) {
        const bool is_storage = node.op.as<Input>() != nullptr || node.op.as<Alloc>() != nullptr ||
                                node.op.as<View>() != nullptr;
        if (is_storage || node.op.as<KernelCall>() != nullptr || node.op.on_host() ||
            node.results.size() != 1)
          return Value{};
        return Rewriter(build)(node.op, operands);
      }));
}

}  // namespace lissom::passes
