// Picks the calls that can become one with a matmul's, and puts the joined call in their place.
#include <algorithm>
#include <unordered_set>

#include "base/str.h"
#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "graph/origin.h"
#include "kernel/walk.h"
#include "passes/decoder/join_blocks.h"
#include "passes/decoder/passes.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Store;

bool has_reduction(const kernel::Block& block, std::optional<kernel::Reducer> reducer = {}) {
  return std::ranges::any_of(post_order(block), [&](const Expr& node) {
    return node->kind == ExprKind::Reduce && node->reducer == reducer.value_or(node->reducer);
  });
}

class Planner {
 public:
  explicit Planner(const graph::Module& module) : module_(module) {
    for (const auto& node : module.main.nodes) {
      if (node->op.as<graph::View>() != nullptr) continue;
      for (const Value operand : node->operands) users_[storage_of(operand)].push_back(node.get());
    }
    for (const auto& node : module.main.nodes) {
      const kernel::Block* block = block_of(*node);
      if (block != nullptr && has_reduction(*block, kernel::Reducer::Dot))
        try_joining(*node, *block);
    }
  }

  graph::Function rewrite() const {
    std::unordered_map<Value, Value> renewed;
    const auto copy = [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
      if (const auto found = joined_.find(&node); found != joined_.end()) {
        const auto& [call, origin] = found->second;
        operands.clear();
        for (const Value argument : call.arguments) operands.push_back(renewed.at(argument));
        build.set_origin(origin);
        return results_of(build.add(Call{call.kernel.name, call.sizes}, std::move(operands)));
      }
      if (taken_.contains(&node)) return std::vector<Value>();
      std::vector<Value> results = results_of(build.add(node.op, std::move(operands)));
      for (int i = 0; i < std::ssize(results); ++i) renewed[node.result(i)] = results[i];
      return results;
    };
    return remove_dead_code(copy_nodes(module_.main, copy));
  }

  void replace_kernels(graph::Kernels& kernels) const {
    for (const auto& [last, joined] : joined_)
      kernels[joined.call.kernel.name] = joined.call.kernel;
  }

 private:
  struct Replacement {
    JoinedCall call;
    std::string origin;
  };

  const kernel::Kernel& kernel_of(const Node& call) const {
    return module_.kernels.at(call.op.as<Call>()->kernel);
  }

  const kernel::Block* block_of(const Node& node) const {
    return node.op.as<Call>() != nullptr ? kernel_of(node).block() : nullptr;
  }

  bool is_map(const Node& node) const {
    const kernel::Block* block = block_of(node);
    return block != nullptr && block->stores.size() == 1 && !has_reduction(*block) &&
           !taken_.contains(&node);
  }

  Value target_of(const Node& call, const Store& store) const {
    const auto& parameters = kernel_of(call).parameters;
    return call.operands[std::ranges::find(parameters, store.buffer) - parameters.begin()];
  }

  // The joined call stands where the last of its calls did, so nothing may need one of them sooner.
  bool can_wait(const std::vector<const Node*>& calls, Value result) const {
    return std::ranges::all_of(calls, [&](const Node* call) {
      return std::ranges::all_of(block_of(*call)->stores, [&](const Store& store) {
        const Value storage = storage_of(target_of(*call, store));
        return std::ranges::all_of(users_.at(storage), [&](const Node* user) {
          if (user == call || user->position > calls.back()->position) return true;
          return storage == result && std::ranges::count(calls, user) > 0;
        });
      });
    });
  }

  void try_joining(const Node& matmul, const kernel::Block& block) {
    const Value result = target_of(matmul, block.stores[0]);
    if (result.made_by<graph::Alloc>() == nullptr || result.rank() == 0 ||
        has_reduction(block, kernel::Reducer::SoftmaxDot) ||
        has_reduction(block, kernel::Reducer::GuardedSoftmaxDot)) {
      return;
    }
    std::vector<const Node*> calls = {&matmul};
    bool keeps_result = std::ranges::count(module_.main.outputs, result, &graph::Output::value) > 0;
    for (const Node* user : users_.at(result)) {
      if (std::ranges::count(calls, user) > 0) continue;
      const auto is_part = [&](Value one) { return one != result && storage_of(one) == result; };
      const bool joins = is_map(*user) && std::ranges::none_of(user->operands, is_part);
      if (joins) calls.push_back(user);
      keeps_result |= !joins;
    }
    if (calls.size() == 1 || !can_wait(calls, result)) return;
    auto joined = join_blocks(module_.kernels, calls, result, keeps_result);
    if (!joined) return;

    std::vector<std::string_view> origins;
    origins.reserve(calls.size());
    for (const Node* call : calls) origins.emplace_back(call->origin);
    joined_[calls.back()] = {*std::move(joined), join(origins, graph::kWith)};
    taken_.insert(calls.begin(), calls.end());
  }

  const graph::Module& module_;
  std::unordered_map<Value, std::vector<const Node*>> users_;  // By storage, with its writers.
  std::unordered_set<const Node*> taken_;
  std::unordered_map<const Node*, Replacement> joined_;  // By the last of its calls.
};

}  // namespace

void join_readers(graph::Module& module) {
  const Planner planner(module);
  module.main = planner.rewrite();
  planner.replace_kernels(module.kernels);
  const auto called = graph::count_calls(module.main);
  std::erase_if(module.kernels, [&](const auto& entry) { return !called.contains(entry.first); });
}

}  // namespace lissom::passes
