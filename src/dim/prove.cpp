// Proves that a polynomial is not negative, by trading its atoms for their bounds until interval
// arithmetic can tell.
#include <algorithm>

#include "base/error.h"
#include "dim/analysis.h"
#include "dim/polynomial.h"

namespace lissom {
namespace {

// An atom, and the rest of its term, whose sign is known.
struct Place {
  Atom atom;
  Dim weight;
  bool negative;
};

std::vector<Place> places_in(const Dim& dim) {
  std::vector<Place> places;
  for (const Term& term : dim.terms()) {
    for (size_t i = 0; i < term.factors.size(); ++i) {
      if (term.factors[i]->kind == AtomKind::Symbol) continue;
      Term rest = term;
      rest.factors.erase(rest.factors.begin() + static_cast<ptrdiff_t>(i));
      const Range sign = polynomial::range_of(rest);
      if (sign.min < 0 && sign.max > 0) continue;
      places.push_back({term.factors[i], Dim::sum({std::move(rest)}, 0), sign.min < 0});
    }
  }
  return places;
}

class Prover {
 public:
  bool prove(const Dim& dim) {
    const Range range = dim.range();
    if (range.min >= 0) return true;
    if (range.max < 0 || --budget_ < 0) return false;
    const std::vector<Place> places = places_in(dim);
    // Indices go first: their bounds are exact, and bring in the sizes that cancel.
    for (const Place& place : places) {
      if (const auto bound = exclusive_bound(*place.atom); bound && place.negative) {
        return prove(replace(dim, place, *bound - 1));
      }
    }
    return std::ranges::any_of(places, [&](const Place& place) { return prove_at(dim, place); });
  }

 private:
  static std::optional<Dim> exclusive_bound(const AtomNode& atom) {
    if (atom.kind == AtomKind::Index) return atom.left;
    if (atom.kind == AtomKind::Mod && atom.range.min == 0) return atom.right;
    return std::nullopt;
  }

  static Dim replace(const Dim& dim, const Place& place, const Dim& value) {
    return dim + place.weight * (value - Dim(place.atom));
  }

  bool prove_at(const Dim& dim, const Place& place) {
    const AtomNode& atom = *place.atom;
    if (atom.kind == AtomKind::Min || atom.kind == AtomKind::Max) {
      const bool either_will_do = (atom.kind == AtomKind::Min) == place.negative;
      if (prove(replace(dim, place, atom.left)) == either_will_do) return either_will_do;
      return prove(replace(dim, place, atom.right));
    }
    if (atom.kind == AtomKind::FloorDiv && atom.right.is_constant()) {
      // For q = x / n, n * q lies in [x - n + 1, x]; and n * dim > -n is enough.
      const Dim& n = atom.right;
      const Dim bound = place.negative ? atom.left : atom.left - n + 1;
      return prove(replace(dim, place, 0) * n + place.weight * bound + n - 1);
    }
    return false;
  }

  int budget_ = 24;
};

}  // namespace

bool prove_nonnegative(const Dim& dim) {
  try {
    return Prover().prove(dim);
  } catch (const Error&) {
    return false;  // A bound overflowed, which says nothing about the value.
  }
}

}  // namespace lissom
