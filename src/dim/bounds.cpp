#include "dim/bounds.h"

#include "dim/analysis.h"

namespace lissom {
namespace {

// For an operation that is monotonic in each operand.
template <class Operation>
Bounds at_corners(const Bounds& a, const Bounds& b, const Operation& operation) {
  const Dim first = operation(a.least, b.least);
  Bounds all = {first, first};
  for (const Dim& corner :
       {operation(a.least, b.most), operation(a.most, b.least), operation(a.most, b.most)}) {
    all = {min(all.least, corner), max(all.most, corner)};
  }
  return all;
}

Bounds of_quotient(const AtomNode& atom, const Bounds& a, const Bounds& b) {
  if (atom.right.is_constant() && atom.right.value() > 0) {
    return {a.least / atom.right, a.most / atom.right};
  }
  if (atom.right.range().min >= 0) {
    return at_corners(a, {max(b.least, 1), max(b.most, 1)}, std::divides<>());
  }
  const Dim magnitude = max(a.most, -a.least);
  return {-magnitude, magnitude};
}

Bounds of_atom(const AtomNode& atom, const Bounds& a, const Bounds& b) {
  switch (atom.kind) {
    case AtomKind::FloorDiv: return of_quotient(atom, a, b);
    case AtomKind::Mod: return {min(b.least + 1, 0), max(b.most - 1, 0)};
    case AtomKind::Min: return {min(a.least, b.least), min(a.most, b.most)};
    case AtomKind::Max: return {max(a.least, b.least), max(a.most, b.most)};
    case AtomKind::Broadcast: return {min(a.least, b.least), max(a.most, b.most)};
    case AtomKind::Less: return {less(a.most, b.least), less(a.least, b.most)};
    default: return {0, 1};
  }
}

Bounds of_term(const Term& term, const Dim& symbol, const Bounds& own) {
  Bounds all = {1, 1};
  bool is_nonnegative = true;
  for (const Atom& atom : term.factors) {
    const Dim factor(atom);
    Bounds one = factor == symbol ? own : Bounds{factor, factor};
    if (!atom->is_symbol() && depends_on(factor, symbol)) {
      one = of_atom(*atom, bounds_of(atom->left, symbol, own), bounds_of(atom->right, symbol, own));
    }
    is_nonnegative &= atom->range.min >= 0;
    all = is_nonnegative ? Bounds{all.least * max(one.least, 0), all.most * one.most}
                         : at_corners(all, one, std::multiplies<>());
  }
  if (term.coefficient < 0) std::swap(all.least, all.most);
  return {all.least * term.coefficient, all.most * term.coefficient};
}

}  // namespace

Bounds bounds_of(const Dim& dim, const Dim& symbol, const Bounds& own) {
  if (!depends_on(dim, symbol)) return {dim, dim};
  Bounds sum = {dim.constant_term(), dim.constant_term()};
  for (const Term& term : dim.terms()) {
    const Bounds one = of_term(term, symbol, own);
    sum = {sum.least + one.least, sum.most + one.most};
  }
  return sum;
}

}  // namespace lissom
