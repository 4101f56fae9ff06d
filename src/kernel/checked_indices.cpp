#include "kernel/checked_indices.h"

#include <algorithm>
#include <ranges>

#include "base/str.h"
#include "dim/divisors.h"
#include "kernel/facts.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

// What holds wherever a value is needed.
struct Context {
  Shape conditions;
  // That the indices around it have steps. A value that is lifted out of a loop cannot count on it.
  Shape steps;

  Context under(const Dim& condition) const {
    Context inner = *this;
    if (condition != 1) inner.conditions.push_back(condition);
    return inner;
  }

  Context over(const Shape& indices) const {
    Context inner = *this;
    for (const Dim& index : indices) inner.steps.push_back(less(0, index.extent()));
    return inner;
  }

  Facts all_facts() const {
    Shape all = conditions;
    all.insert(all.end(), steps.begin(), steps.end());
    return Facts(all);
  }
};

void keep_common(Shape& own, const Shape& other) {
  std::erase_if(own, [&](const Dim& each) { return std::ranges::count(other, each) == 0; });
}

Context context_of_operand(const ExprNode& user, size_t operand, const Context& outer) {
  if (user.kind == ExprKind::Reduce) return outer.over(user.dims);
  if (user.kind != ExprKind::Choose) return outer;
  return outer.under(operand == 0 ? user.dims[0] : equal(user.dims[0], 0));
}

// A store's condition is no part of these, since its value may be computed all the same.
std::unordered_map<const ExprNode*, Context> find_contexts(const Block& block) {
  std::unordered_map<const ExprNode*, Context> contexts;
  const auto reach = [&](const Expr& node, const Context& context) {
    Context& common = contexts.try_emplace(node.get(), context).first->second;
    keep_common(common.conditions, context.conditions);
    keep_common(common.steps, context.steps);
  };
  for (const Store& store : block.stores) reach(store.value, Context().over(block.axes));
  const std::vector<Expr> nodes = post_order(block);
  for (const Expr& node : nodes | std::views::reverse) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      reach(node->operands[i], context_of_operand(*node, i, contexts.at(node.get())));
    }
  }
  return contexts;
}

std::vector<size_t> unproved_axes(const Buffer& buffer, const Shape& indices, const Facts& facts) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (!facts.is_inside(indices[axis], buffer->shape[axis])) axes.push_back(axis);
  }
  return axes;
}

Expr only_if(const Dim& condition, const Expr& value) {
  return choose(condition, value, integer(value.type(), 0));
}

// A load that may stray must not be made, or blamed, for a store that is not.
void guard_doubtful_values(Block& block) {
  const auto contexts = find_contexts(block);
  const auto may_stray = [&](const Expr& node) {
    if (node->kind != ExprKind::Load) return false;
    const Facts facts = contexts.at(node.get()).under(node->guard).all_facts();
    return !unproved_axes(node->buffer, node->dims, facts).empty();
  };
  for (Store& store : block.stores) {
    if (store.guard != 1 && std::ranges::any_of(post_order({&store.value, 1}), may_stray)) {
      store.value = only_if(store.guard, store.value);
    }
  }
}

class Checker {
 public:
  explicit Checker(const Block& block) : block_(block), contexts_(find_contexts(block)) {}

  Block run() {
    Block checked = block_;
    for (Store& store : checked.stores) clamp(store);
    for (const Expr& node : post_order(block_)) renewed_[node.get()] = renew(node);
    for (size_t i = 0; i < checked.stores.size(); ++i) {
      checked.stores[i].value = value_of(block_.stores[i]);
    }
    return checked;
  }

 private:
  std::vector<size_t> unproved(const Store& store) const {
    const Facts facts = Context().over(block_.axes).under(store.guard).all_facts();
    return unproved_axes(store.buffer, store.indices, facts);
  }

  // A lookup binds its index for a value alone, so a store does its own clamping.
  void clamp(Store& store) {
    for (const size_t axis : unproved(store)) {
      const Dim& size = store.buffer->shape[axis];
      Dim& index = store.indices[axis];
      store.guard *= less(0, size);
      // Below, an index that divides by zero might be taken to need no clamping.
      for (const Dim& divisor : doubtful_divisors({&index, 1})) {
        store.guard *= 1 - equal(divisor, 0);
      }
      index = max(min(index, size - 1), 0);
    }
    written_[store.buffer] = store.indices;
  }

  Expr value_of(const Store& store) {
    Expr value = renewed_.at(store.value.get());
    const std::vector<size_t> axes = unproved(store);
    for (const size_t axis : axes) {
      value = lookup(new_index(store.buffer, axis), size(store.indices[axis]), value);
    }
    return axes.empty() ? value : only_if(store.guard, value);
  }

  Expr renew(const Expr& node) {
    if (node->kind == ExprKind::Load) return renew_load(node);
    ExprNode copy = *node;
    for (Expr& operand : copy.operands) operand = renewed_.at(operand.get());
    return Expr(std::move(copy));
  }

  Expr renew_load(const Expr& node) {
    const Buffer& buffer = node->buffer;
    // An inout is read only where it is written, which is checked already.
    if (buffer->is_inout) return load(buffer, written_.at(buffer), 1, node->guard);
    const Context context = contexts_.at(node.get()).under(node->guard);
    const std::vector<size_t> axes = unproved_axes(buffer, node->dims, context.all_facts());
    Shape indices = node->dims;
    Dim guard = axes.empty() ? node->guard : 1;
    for (const size_t axis : unproved_axes(buffer, node->dims, Facts(context.conditions))) {
      if (std::ranges::count(axes, axis) > 0) {
        indices[axis] = new_index(buffer, axis);
      } else {
        guard *= less_equal(0, indices[axis]) * less(indices[axis], buffer->shape[axis]);
      }
    }
    Expr value = load(buffer, indices, 1, guard);
    for (const size_t axis : axes) value = lookup(indices[axis], size(node->dims[axis]), value);
    // A value that is lifted out of a loop with no steps is not to blame.
    return axes.empty() ? value : only_if(node->guard * product(context.steps), value);
  }

  Dim new_index(const Buffer& buffer, size_t axis) {
    return Dim::index(str("{}.index{}", buffer->name, indices_++), buffer->shape[axis]);
  }

  const Block& block_;
  std::unordered_map<const ExprNode*, Context> contexts_;
  std::unordered_map<const ExprNode*, Expr> renewed_;
  std::unordered_map<Buffer, Shape> written_;
  int indices_ = 0;
};

}  // namespace

Kernel with_checked_indices(Kernel kernel) {
  if (kernel.block() == nullptr) return kernel;
  auto& block = std::get<Block>(kernel.body[0]);
  guard_doubtful_values(block);
  block = Checker(block).run();
  return kernel;
}

}  // namespace lissom::kernel
