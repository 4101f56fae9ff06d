#include "schedule/inline_norms.h"

#include <algorithm>

#include "base/str.h"
#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"
#include "passes/passes.h"
#include "schedule/gemv.h"

namespace lissom::schedule {
namespace {

using graph::Call;
using graph::Node;
using graph::storage_of;
using graph::Value;
using kernel::Buffer;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Kernel;

// A call and its kernel, as they are being changed.
struct Launch {
  Kernel kernel;
  Shape sizes;
  std::vector<Value> operands;
};

// Whether it writes each element of one array, at its own index, and has a reduction.
bool is_norm(const kernel::Block& block) {
  if (block.stores.size() != 1) return false;
  const kernel::Store& store = block.stores[0];
  Shape indices = store.indices;
  std::erase(indices, 0);
  const auto reduces = [](const Expr& node) { return node->kind == ExprKind::Reduce; };
  return store.guard == 1 && !store.buffer->is_inout && indices == block.axes &&
         std::ranges::any_of(post_order(block), reduces);
}

// Gives the GEMV the norm's sizes and inputs, and gives the norm's store in terms of those.
kernel::Store adopt(Launch& gemv, const Launch& norm) {
  Bindings sizes;
  for (size_t i = 0; i < norm.sizes.size(); ++i) {
    const auto number = std::ranges::find(gemv.sizes, norm.sizes[i]) - gemv.sizes.begin();
    if (number == std::ssize(gemv.sizes)) {
      gemv.sizes.push_back(norm.sizes[i]);
      gemv.kernel.sizes.push_back(Dim::symbol(str("norm_s{}", i), norm.kernel.sizes[i].range()));
    }
    sizes[norm.kernel.sizes[i]] = gemv.kernel.sizes[number];
  }
  const std::function<Dim(const Dim&)> renamed = [&](const Dim& dim) {
    return rewrite_atoms(dim, [&](const Dim& atom) -> std::optional<Dim> {
      if (!atom.is_symbol()) return std::nullopt;
      if (sizes.contains(atom)) return sizes.at(atom);
      return Dim::index("norm_" + atom.name(), renamed(atom.extent()));
    });
  };
  std::unordered_map<Buffer, Buffer> buffers;
  for (size_t i = 0; i < norm.operands.size(); ++i) {
    kernel::BufferNode node = *norm.kernel.parameters[i];
    node.name = "norm_" + node.name;
    for (Dim& size : node.shape) size = renamed(size);
    for (Dim& stride : node.strides) stride = renamed(stride);
    const Buffer own = std::make_shared<const kernel::BufferNode>(std::move(node));
    buffers[norm.kernel.parameters[i]] = own;
    if (own->scope == kernel::Scope::Output) continue;
    gemv.kernel.parameters.push_back(own);
    gemv.operands.push_back(norm.operands[i]);
  }
  const kernel::Body body = kernel::rewrite(
      norm.kernel.body,
      {.dim = renamed, .buffer = [&](const Buffer& old) { return buffers.at(old); }});
  return body[0].as<kernel::Block>()->stores[0];
}

// Nothing unless the result is still a GEMV.
std::optional<Launch> joined(Launch gemv, const Launch& norm, int operand) {
  const Buffer rows = gemv.kernel.parameters[operand];
  const kernel::Store store = adopt(gemv, norm);
  if (store.buffer->shape != rows->shape || store.buffer->strides != rows->strides) return {};
  // Both Dots of a block read the same row, whose sums are then taken once.
  std::vector<Expr> sums;
  const auto once = [&](const Expr& node) {
    if (node->kind != ExprKind::Reduce) return node;
    const auto found = std::ranges::find_if(sums, std::bind_front(same, node));
    return found != sums.end() ? *found : sums.emplace_back(node);
  };
  const auto replace = [&](const Expr& node) {
    if (node->kind != ExprKind::Load || node->buffer != rows) return node;
    Bindings at;
    for (size_t i = 0; i < store.indices.size(); ++i) {
      if (store.indices[i] != 0) at[store.indices[i]] = node->dims[i];
    }
    return kernel::rewrite(
        store.value, {.dim = [&](const Dim& dim) { return substitute(dim, at); }, .expr = once});
  };
  gemv.kernel.body = kernel::rewrite(gemv.kernel.body, {.expr = replace});
  std::erase(gemv.kernel.parameters, rows);
  gemv.operands.erase(gemv.operands.begin() + operand);
  return find_gemv(*gemv.kernel.block()) ? std::optional(std::move(gemv)) : std::nullopt;
}

class Inliner {
 public:
  Inliner(const graph::Function& function, graph::Kernels& kernels,
          const std::map<std::string, int>& calls)
      : function_(function), kernels_(kernels), calls_(calls), users_(find_users(function)) {
    for (const auto& node : function.nodes) {
      if (is_block(*node)) try_gemv(*node);
    }
  }

  graph::Function rewrite() {
    std::unordered_map<Value, Value> copies;
    const auto copy = [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
      graph::Op op = node.op;
      if (const auto found = changed_.find(&node); found != changed_.end()) {
        const std::string& name = node.op.as<Call>()->kernel;
        if (!found->second) {
          kernels_.erase(name);
          return std::vector<Value>();
        }
        Launch& launch = *found->second;
        kernels_.at(name) = std::move(launch.kernel);
        op = Call{name, launch.sizes};
        operands.clear();
        for (const Value operand : launch.operands) operands.push_back(copies.at(operand));
      }
      std::vector<Value> results = results_of(build.add(op, std::move(operands)));
      for (int i = 0; i < results.size(); ++i) copies[node.result(i)] = results[i];
      return results;
    };
    return passes::remove_dead_code(copy_nodes(function_, copy));
  }

 private:
  bool is_block(const Node& node) const {
    const auto* call = node.op.as<Call>();
    return call != nullptr && calls_.at(call->kernel) == 1 &&
           kernels_.at(call->kernel).block() != nullptr;
  }

  Launch launch_of(const Node& node) const {
    const Call& call = *node.op.as<Call>();
    return {kernels_.at(call.kernel), call.sizes, node.operands};
  }

  // Whether a call after the norm, up to the GEMV, writes where the norm reads.
  bool loses_inputs(const Node& norm, const Node& gemv) const {
    for (int position = norm.position + 1; position <= gemv.position; ++position) {
      const Node& node = *function_.nodes[position];
      const auto* call = node.op.as<Call>();
      for (size_t i = 0; call != nullptr && i < node.operands.size(); ++i) {
        const bool writes = kernels_.at(call->kernel).parameters[i]->scope == kernel::Scope::Output;
        if (writes &&
            std::ranges::count(norm.operands, storage_of(node.operands[i]), storage_of) > 0) {
          return true;
        }
      }
    }
    return false;
  }

  void try_gemv(const Node& node) {
    const Launch launch = launch_of(node);
    const std::optional<Gemv> gemv = find_gemv(*launch.kernel.block());
    const auto access = gemv ? as_access(gemv->a) : std::nullopt;
    if (!access || access->condition != 1) return;
    const auto& parameters = launch.kernel.parameters;
    const auto operand = std::ranges::find(parameters, access->buffer) - parameters.begin();
    const Value rows = node.operands[operand];
    const std::vector<const Node*>& users = users_[rows.node->position];
    if (rows.made_by<graph::Alloc>() == nullptr || users.size() != 2 || users[0] == &node ||
        std::ranges::count(function_.outputs, rows, &graph::Output::value) > 0) {
      return;
    }
    const Node& writer = *users[0];
    if (!is_block(writer) || changed_.contains(&writer) || loses_inputs(writer, node)) return;
    const Launch norm = launch_of(writer);
    if (!is_norm(*norm.kernel.block())) return;
    if (auto both = joined(launch, norm, static_cast<int>(operand))) {
      changed_[&writer] = std::nullopt;
      changed_[&node] = std::move(both);
    }
  }

  const graph::Function& function_;
  graph::Kernels& kernels_;
  const std::map<std::string, int>& calls_;
  std::vector<std::vector<const Node*>> users_;
  std::unordered_map<const Node*, std::optional<Launch>> changed_;  // Nothing for a norm.
};

}  // namespace

void inline_norms(graph::Module& module) {
  const auto calls = count_calls(module.main);
  module.main = graph::apply_everywhere(module.main, [&](const graph::Function& function) {
    return Inliner(function, module.kernels, calls).rewrite();
  });
}

}  // namespace lissom::schedule
