#include "passes/update_in_place.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"

namespace lissom::passes {
namespace {

using graph::Node;
using graph::Value;
using kernel::Buffer;

bool may_overwrite(const kernel::Block& block, const Buffer& input) {
  const kernel::Store& store = block.stores[0];
  const kernel::BufferNode& output = *store.buffer;
  return input->scope == kernel::Scope::Input && !output.is_inout && !output.is_texture() &&
         input->dtype == output.dtype && input->shape == output.shape &&
         input->strides == output.strides &&
         std::ranges::none_of(post_order(block), [&](const kernel::Expr& node) {
           return node->kind == kernel::ExprKind::Reduce ||
                  (node->buffer == input && node->dims != store.indices);
         });
}

// The two parameters become one, so that no emitter can take them to lie apart.
void merge_parameters(kernel::Kernel& kernel, size_t input, size_t output) {
  const Buffer read = kernel.parameters[input];
  const Buffer written = kernel.parameters[output];
  kernel::BufferNode both = *written;
  both.is_inout = true;
  const Buffer merged = kernel.parameters[output] =
      std::make_shared<const kernel::BufferNode>(both);
  const auto renamed = [&](const Buffer& old) {
    return old == read || old == written ? merged : old;
  };
  kernel.body = kernel::rewrite(kernel.body, {.buffer = renamed});
  std::erase(kernel.parameters, read);
}

class Updater {
 public:
  Updater(const graph::Function& function, graph::Kernels& kernels,
          const std::map<std::string, int>& calls)
      : function_(function), kernels_(kernels), calls_(calls) {
    for (const auto& node : function.nodes) {
      for (const Value operand : node->operands) note_use(operand, *node);
    }
    for (const graph::Output& output : function.outputs)
      uses_[storage_of(output.value)].escapes = true;
    for (const auto& node : function.nodes) {
      if (const auto* call = node->op.as<graph::Call>()) choose(*node, *call);
    }
  }

  graph::Function rewrite() const {
    std::unordered_map<Value, Value> renewed;
    const auto copy = [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
      if (const auto taken = hosts_.find(node.result()); taken != hosts_.end()) {
        return std::vector{renewed[node.result()] = renewed.at(taken->second)};
      }
      if (dropped_.contains(&node)) operands.erase(operands.begin() + dropped_.at(&node));
      const Node& made = build.add(node.op, std::move(operands));
      if (node.op.as<graph::Alloc>() != nullptr) renewed[node.result()] = made.result();
      return results_of(made);
    };
    return copy_nodes(function_, copy);
  }

 private:
  struct Uses {
    std::vector<const Node*> calls;  // Once for each operand.
    bool escapes = false;            // To the caller, the host or a routine.
  };

  void note_use(Value operand, const Node& user) {
    if (user.op.as<graph::View>() != nullptr) return;
    Uses& uses = uses_[storage_of(operand)];
    uses.calls.push_back(&user);
    uses.escapes |= user.op.as<graph::Call>() == nullptr;
  }

  bool is_private(Value value, const Node& call) const {
    if (value.made_by<graph::Alloc>() == nullptr) return false;
    const Uses& uses = uses_.at(value);
    return !uses.escapes && std::ranges::count(uses.calls, &call) == 1;
  }

  void choose(const Node& node, const graph::Call& call) {
    kernel::Kernel& kernel = kernels_.at(call.kernel);
    const kernel::Block* block = kernel.block();
    if (block == nullptr || block->stores.size() != 1 || calls_.at(call.kernel) != 1) return;
    const auto output =
        std::ranges::find(kernel.parameters, block->stores[0].buffer) - kernel.parameters.begin();
    const Value result = node.operands[output];
    if (!is_private(result, node) || uses_.at(result).calls.front() != &node) return;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const Value operand = node.operands[i];
      if (is_private(operand, node) && uses_.at(operand).calls.back() == &node &&
          operand.type() == result.type() && operand.node->position < result.node->position &&
          may_overwrite(*block, kernel.parameters[i])) {
        hosts_[result] = operand;
        dropped_[&node] = i;
        return merge_parameters(kernel, i, output);
      }
    }
  }

  const graph::Function& function_;
  graph::Kernels& kernels_;
  const std::map<std::string, int>& calls_;
  std::unordered_map<Value, Uses> uses_;
  std::unordered_map<Value, Value> hosts_;        // The alloc that takes each result in.
  std::unordered_map<const Node*, int> dropped_;  // The operand that each such call loses.
};

}  // namespace

void update_in_place(graph::Module& module) {
  const auto calls = graph::count_calls(module.main);
  module.main = graph::apply_everywhere(module.main, [&](const graph::Function& function) {
    return Updater(function, module.kernels, calls).rewrite();
  });
}

}  // namespace lissom::passes
