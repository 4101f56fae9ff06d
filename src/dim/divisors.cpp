#include "dim/divisors.h"

#include <algorithm>

namespace lissom {
namespace {

void collect(const Dim& size, Shape& found) {
  for (const Term& term : size.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom->is_symbol()) continue;
      collect(atom->left, found);
      collect(atom->right, found);
      const bool divides = atom->kind == AtomKind::FloorDiv || atom->kind == AtomKind::Mod;
      const Range range = atom->right.range();
      if (!divides || range.min > 0 || range.max < 0) continue;
      if (std::ranges::count(found, atom->right) == 0) found.push_back(atom->right);
    }
  }
}

}  // namespace

Shape doubtful_divisors(std::span<const Dim> sizes) {
  Shape found;
  for (const Dim& size : sizes) collect(size, found);
  return found;
}

}  // namespace lissom
