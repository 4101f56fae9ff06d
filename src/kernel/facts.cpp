#include "kernel/facts.h"

#include <algorithm>

#include "dim/analysis.h"
#include "dim/divisors.h"

namespace lissom::kernel {
namespace {

// Each comparison is tried against the whole condition, so a long one would take too long.
constexpr size_t kMostTerms = 64;

Shape comparisons_in(const Dim& condition) {
  Shape found;
  rewrite_atoms(condition, [&](const Dim& part) {
    const AtomKind kind = part.atom()->kind;
    const bool compares = kind == AtomKind::Less || kind == AtomKind::Equal;
    if (compares && std::ranges::count(found, part) == 0) found.push_back(part);
    return std::nullopt;
  });
  return found;
}

}  // namespace

Facts::Facts(const Shape& conditions) {
  for (const Dim& condition : conditions) learn(condition);
}

// A comparison is decided if its other outcome makes the condition fail.
void Facts::learn(const Dim& condition) {
  if (condition.terms().size() > kMostTerms) return;
  if (prove_nonnegative(condition)) learn_positive(condition);
  for (const Dim& comparison : comparisons_in(condition)) {
    for (const bool holds : {true, false}) {
      const Bindings otherwise = {{comparison, holds ? 0 : 1}};
      if (substitute(condition, otherwise) == 0) learn(*comparison.atom(), holds);
    }
  }
}

void Facts::learn(const AtomNode& comparison, bool holds) {
  const Dim gap = comparison.right - comparison.left;
  if (comparison.kind == AtomKind::Less) return learn_positive(holds ? gap : 1 - gap);
  for (const Dim& side : {gap, -gap}) {
    if (holds) {
      nonnegative_.push_back(side);
    } else if (prove_nonnegative(side)) {
      learn_positive(side);
    }
  }
}

void Facts::learn_positive(const Dim& value) {
  nonnegative_.push_back(value - 1);
  if (value.terms().size() != 1 || value.constant_term() != 0) return;
  for (const Atom& factor : value.terms()[0].factors) {
    if (factor->range.min == 0) nonnegative_.push_back(Dim(factor) - 1);
  }
}

bool Facts::is_nonnegative(const Dim& value) const {
  const auto follows_from = [&](const Dim& fact) { return prove_nonnegative(value - fact); };
  return prove_nonnegative(value) || std::ranges::any_of(nonnegative_, follows_from);
}

bool Facts::is_less(const Dim& a, const Dim& b) const {
  if (is_nonnegative(b - a - 1)) return true;
  // The facts come from comparisons in their simplest form.
  const Dim simplest = less(a, b);
  if (const AtomNode* atom = simplest.atom(); atom != nullptr && atom->kind == AtomKind::Less) {
    if (is_nonnegative(atom->right - atom->left - 1)) return true;
  }
  const AtomNode* quotient = a.atom();
  return quotient != nullptr && quotient->kind == AtomKind::FloorDiv &&
         is_nonnegative(quotient->right - 1) && is_less(quotient->left, b * quotient->right);
}

bool Facts::is_inside(const Dim& index, const Dim& size) const {
  const auto is_positive = [&](const Dim& divisor) { return is_less(0, divisor); };
  return std::ranges::all_of(doubtful_divisors({&index, 1}), is_positive) && is_less(-1, index) &&
         is_less(index, size);
}

}  // namespace lissom::kernel
