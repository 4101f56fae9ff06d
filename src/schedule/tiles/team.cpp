#include "schedule/tiles/team.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "kernel/walk.h"

namespace lissom::schedule::tiles {

using kernel::Expr;

Reach::Reach(const Dim& thread)
    : thread_(thread), active_(thread == 0 ? 1 : thread.extent().value()) {
  std::iota(active_.begin(), active_.end(), 0);
}

void Reach::note(const kernel::Let& let) {
  if (may_vary(let.value)) opaque_.insert(let.variable->name);
}

void Reach::note(const kernel::Bind& bind) {
  if (bind.value->kind == kernel::ExprKind::Size) {
    const Dim formula = substitute(bind.value->dims[0], formulas_);
    formulas_[bind.symbol] = formula;
  } else if (may_vary(bind.value)) {
    opaque_.insert(bind.symbol.name());
  }
}

Reach Reach::where(const Dim& condition) const {
  Reach inner = *this;
  std::erase_if(inner.active_, [&](int thread) { return in_thread(condition, thread) == 0; });
  inner.is_known_ &= inner.is_uniform(condition);
  return inner;
}

Reach Reach::inside(const kernel::For& loop) const {
  Reach inner = *this;
  inner.is_known_ &= is_uniform(loop.index.extent());
  return inner;
}

Team Reach::team() const {
  if (active_.empty()) fail("no thread reaches it");
  const int size = static_cast<int>(active_.size());
  if (!is_known_ || active_.back() - active_.front() + 1 != size) {
    fail("it must be reached by a range of threads that is known when the kernel is compiled");
  }
  return {active_.front(), size, size == 1 ? 0 : thread_ - active_.front()};
}

void Reach::expect_uniform(const Expr& value) const {
  if (may_vary(value)) fail("all the threads that run it must give it the same operands");
}

// What a thread loads from its own registers, or gets from an intrinsic, may be anything.
bool Reach::may_vary(const Expr& value) const {
  if (active_.size() <= 1) return false;
  return std::ranges::any_of(kernel::post_order({&value, 1}), [&](const Expr& node) {
    const auto varies = [&](const Dim& dim) { return !is_uniform(dim); };
    return node->kind == kernel::ExprKind::Intrinsic || opaque_.contains(node->name) ||
           (node->buffer && node->buffer->scope == kernel::Scope::Local) ||
           std::ranges::any_of(node->dims, varies) || varies(node->guard);
  });
}

bool Reach::is_uniform(const Dim& dim) const {
  if (active_.size() <= 1 || dim.is_constant()) return true;
  const Dim first = in_thread(dim, active_[0]);
  const auto is_opaque = [&](const Dim& symbol) { return opaque_.contains(symbol.name()); };
  return std::ranges::none_of(symbols_in(first), is_opaque) &&
         std::ranges::all_of(active_, [&](int thread) { return in_thread(dim, thread) == first; });
}

Dim Reach::in_thread(const Dim& dim, int thread) const {
  const Dim formula = substitute(dim, formulas_);
  return thread_ == 0 ? formula : substitute(formula, {{thread_, thread}});
}

}  // namespace lissom::schedule::tiles
