#include "kernel/bounds.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "kernel/verify.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

class BoundsChecker {
 public:
  explicit BoundsChecker(const Kernel& kernel)
      : kernel_(kernel),
        part_(static_cast<int>(kernel.parameters.size()) + 1),
        indices_(kernel.grid) {
    if (kernel.thread != 0) indices_.push_back(kernel.thread);
  }

  void check(const Body& body) {
    for (const Statement& statement : body) {
      ++part_;
      statement.visit(*this);
    }
  }

  void operator()(const Store& store) {
    under(store.guard, [&] { access(store.buffer, store.indices, store.count); });
    seen_.clear();
    look_at(store.value);
  }
  void operator()(const Block& block) {
    over(block.axes, [&] {
      for (const Store& store : block.stores) {
        ++part_;
        under(store.guard, [&] { (*this)(store); });
      }
    });
  }
  void operator()(const Let& let) { look_at(let.value); }
  void operator()(const Bind& bind) { look_at(bind.value); }
  void operator()(const Allocate& /*allocation*/) {}
  void operator()(const Do& effect) { look_at(effect.call); }
  void operator()(const For& loop) {
    over({loop.index}, [&] { check(loop.body); });
  }
  void operator()(const If& branch) {
    under(branch.condition, [&] { check(branch.then); });
    under(equal(branch.condition, 0), [&] { check(branch.otherwise); });
  }

 private:
  void under(const Dim& condition, const std::function<void()>& work) {
    conditions_.push_back(condition);
    work();
    conditions_.pop_back();
  }

  void over(const Shape& indices, const std::function<void()>& work) {
    indices_.insert(indices_.end(), indices.begin(), indices.end());
    work();
    indices_.resize(indices_.size() - indices.size());
  }

  // Addresses are left alone: what an intrinsic does with one is its own affair.
  void look_at(const Expr& node) {
    if (!seen_.insert(node.get()).second) return;
    if (node->kind == ExprKind::Load) {
      under(node->guard, [&] { access(node->buffer, node->dims, node->count); });
    } else if (node->kind == ExprKind::Choose) {
      under(node->dims[0], [&] { look_at(node->operands[0]); });
      under(equal(node->dims[0], 0), [&] { look_at(node->operands[1]); });
    } else {
      over(node->kind == ExprKind::Reduce ? node->dims : Shape(), [&] {
        for (const Expr& operand : node->operands) look_at(operand);
      });
    }
  }

  // Loops may count on past the end of a row. In a block, each index must fit its axis.
  void access(const Buffer& buffer, const Shape& indices, const Dim& count) {
    if (kernel_.block() == nullptr && buffer->scope != Scope::Fragment) {
      const Dim span = span_of(buffer->shape, buffer->strides);
      conditions_.push_back(less(0, count));
      check_range(*buffer, dot(indices, buffer->strides), count, span, "it");
      return conditions_.pop_back();
    }
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      check_range(*buffer, indices[axis], 1, buffer->shape[axis], str("its axis {}", axis));
    }
  }

  void check_range(const BufferNode& buffer, const Dim& first, const Dim& count, const Dim& size,
                   std::string_view what) const {
    const std::optional<Dim> low = reached(first, false);
    const std::optional<Dim> high = reached(first + count - 1, true);
    const bool is_low = low && prove_less(*low, 0);
    if (!is_low && !(high && prove_nonnegative(*high - size))) return;
    throw RuleError(str("kernel @{}: {} is accessed at {}, and {} has {} elements", kernel_.name,
                        buffer.name, is_low ? *low : *high, what, size),
                    part_);
  }

  // A high or a low value that `position` is sure to take, with each index at one of its ends.
  std::optional<Dim> reached(Dim position, bool high) const {
    Shape conditions = conditions_;
    for (const Dim& index : indices_ | std::views::reverse) {
      const std::optional<Dim> step = stride_of(position, index);
      const bool falls = step && prove_nonnegative(-*step);
      const bool is_last = depends_on(position, index) && high != falls;
      const Bindings end = {{index, is_last ? index.extent() - 1 : 0}};
      if (index.extent().range().max <= 0) return std::nullopt;
      position = substitute(position, end);
      conditions = substitute(conditions, end);
    }
    const auto holds = [](const Dim& condition) { return prove_less(0, condition); };
    return std::ranges::all_of(conditions, holds) ? std::optional(position) : std::nullopt;
  }

  const Kernel& kernel_;
  int part_;
  Shape indices_;     // Of the loops and reductions around the access, outermost first.
  Shape conditions_;  // Under which it is made.
  std::unordered_set<const ExprNode*> seen_;
};

}  // namespace

void check_bounds(const Kernel& kernel) { BoundsChecker(kernel).check(kernel.body); }

}  // namespace lissom::kernel
