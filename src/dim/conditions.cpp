// Comparisons, and the atoms that choose between two values.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "dim/analysis.h"
#include "dim/polynomial.h"

namespace lissom {

using namespace polynomial;

namespace {

// The atom "difference < 0" or "difference == 0", with its negative terms moved to the right.
Dim comparison(AtomKind kind, const Dim& difference) {
  std::vector<Term> positive;
  for (const Term& term : difference.terms()) {
    if (term.coefficient > 0) positive.push_back(term);
  }
  const Dim left = Dim::sum(std::move(positive), std::max<int64_t>(difference.constant_term(), 0));
  return make_atom(kind, left, left - difference, {0, 1});
}

// Ranges decide first, since subtracting from a bound such as INT64_MAX would overflow.
bool prove_at_most(const Dim& a, const Dim& b) {
  const Range x = a.range();
  const Range y = b.range();
  if (x.max <= y.min) return true;
  return x.min <= y.max && prove_nonnegative(b - a);
}

Dim ordered_atom(AtomKind kind, const Dim& a, const Dim& b, Range range) {
  return compare(a, b) < 0 ? make_atom(kind, a, b, range) : make_atom(kind, b, a, range);
}

// Whether `size` is the broadcast of `part` with other sizes, or with none.
bool includes(const Dim& size, const Dim& part) {
  if (size == part) return true;
  const AtomNode* whole = size.atom();
  if (whole == nullptr || whole->kind != AtomKind::Broadcast) return false;
  const AtomNode* pair = part.atom();
  if (pair != nullptr && pair->kind == AtomKind::Broadcast) {
    return includes(size, pair->left) && includes(size, pair->right);
  }
  return includes(whole->left, part) || includes(whole->right, part);
}

// For min(x, y) + c or max(x, y) + c, by the kind: x + c and y + c.
std::optional<std::pair<Dim, Dim>> choices_of(const Dim& dim, AtomKind kind) {
  const int64_t shift = dim.constant_term();
  if (dim.terms().size() != 1 || !std::in_range<int32_t>(shift)) return std::nullopt;
  const Dim variable = dim - shift;
  const AtomNode* atom = variable.atom();
  if (atom == nullptr || atom->kind != kind) return std::nullopt;
  if (!std::in_range<int32_t>(atom->left.constant_term()) ||
      !std::in_range<int32_t>(atom->right.constant_term())) {
    return std::nullopt;  // The sums might overflow.
  }
  return std::pair(atom->left + shift, atom->right + shift);
}

// Whether `clamped` is max(size, 0), which for a size is the same.
bool is_clamp_of(const Dim& clamped, const Dim& size) {
  const AtomNode* atom = clamped.atom();
  return atom != nullptr && atom->kind == AtomKind::Max && atom->left == size && atom->right == 0;
}

// Simpler forms of "atom == number".
std::optional<Dim> atom_equals(const AtomNode& atom, const Dim& self, int64_t number) {
  if (atom.range == Range{0, 1}) return number == 1 ? self : 1 - self;
  if (atom.kind == AtomKind::Min && atom.right.range().min > number)
    return equal(atom.left, number);
  if (atom.kind == AtomKind::Max && atom.right.range().max < number)
    return equal(atom.left, number);
  return std::nullopt;
}

}  // namespace

Dim min(const Dim& a, const Dim& b) {
  if (prove_at_most(a, b)) return a;
  if (prove_at_most(b, a)) return b;
  if (const auto inner = choices_of(a, AtomKind::Min); inner && prove_at_most(b, inner->second)) {
    return min(inner->first, b);
  }
  const Range x = a.range();
  const Range y = b.range();
  return ordered_atom(AtomKind::Min, a, b, {std::min(x.min, y.min), std::min(x.max, y.max)});
}

Dim max(const Dim& a, const Dim& b) {
  if (prove_at_most(b, a)) return a;
  if (prove_at_most(a, b)) return b;
  if (const auto inner = choices_of(a, AtomKind::Max); inner && prove_at_most(inner->second, b)) {
    return max(inner->first, b);
  }
  const Range x = a.range();
  const Range y = b.range();
  return ordered_atom(AtomKind::Max, a, b, {std::max(x.min, y.min), std::max(x.max, y.max)});
}

Dim less(const Dim& a, const Dim& b) {
  if (a.range().max < b.range().min) return 1;
  if (prove_at_most(b, a)) return 0;
  const Dim difference = a - b;
  if (prove_less(difference, 0)) return 1;
  // 8 * i + lane < 64 is i < 8, the same in every lane.
  for (const int64_t place : place_values(difference)) {
    const auto [high, low] = split(difference, place);
    if (prove_within(low, place)) return less(high, 0);
  }
  return comparison(AtomKind::Less, difference);
}

Dim less_equal(const Dim& a, const Dim& b) {
  if (a.range().max <= b.range().min) return 1;
  return less(a, b + 1);
}

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (a.range().max < b.range().min || b.range().max < a.range().min) return 0;
  Dim difference = a - b;
  if (prove_less(difference, 0) || prove_less(0, difference)) return 0;
  const int64_t factor = known_factor(difference - difference.constant_term());
  if (difference.constant_term() % factor != 0) return 0;
  difference = difference / (difference.terms()[0].coefficient < 0 ? -factor : factor);
  const Dim variable = difference - difference.constant_term();
  if (const AtomNode* atom = variable.atom()) {
    if (auto simpler = atom_equals(*atom, variable, -difference.constant_term())) return *simpler;
  }
  return comparison(AtomKind::Equal, difference);
}

Dim either(const Dim& a, const Dim& b) { return min(a + b, 1); }

Dim select(const Dim& condition, const Dim& then, const Dim& otherwise) {
  if (condition.is_constant()) return condition != 0 ? then : otherwise;
  return otherwise + condition * (then - otherwise);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1 || includes(b, a) || is_clamp_of(a, b)) return b;
  if (b == 1 || includes(a, b) || is_clamp_of(b, a) || equal(a, 1) == 0) return a;
  if (equal(b, 1) == 0) return b;
  const Range x = a.range();
  const Range y = b.range();
  return ordered_atom(AtomKind::Broadcast, a, b, {std::min(x.min, y.min), std::max(x.max, y.max)});
}

Dim apply(AtomKind kind, const Dim& left, const Dim& right) {
  switch (kind) {
    case AtomKind::FloorDiv: return left / right;
    case AtomKind::Mod: return left % right;
    case AtomKind::Min: return min(left, right);
    case AtomKind::Max: return max(left, right);
    case AtomKind::Broadcast: return broadcast(left, right);
    case AtomKind::Less: return less(left, right);
    case AtomKind::Equal: return equal(left, right);
    default: bug("a symbol has no operands");
  }
}

}  // namespace lissom
