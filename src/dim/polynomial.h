// Helpers that the files of this folder share.
#pragma once

#include "dim/dim.h"

namespace lissom::polynomial {

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
// Both give 0 for a zero divisor.
int64_t floor_div(int64_t a, int64_t b);
int64_t floor_mod(int64_t a, int64_t b);

Range operator+(Range a, Range b);
Range range_of(const Term& term);

// Wraps an atom up as it is, with no simplification; a range of one value gives that value.
Dim make_atom(AtomKind kind, const Dim& left, const Dim& right, Range range);

// dividend = divisor * quotient + rest, where the quotient takes whatever divides evenly.
struct Split {
  Dim quotient;
  Dim rest;
};
Split split(const Dim& dividend, const Dim& divisor);

// Numbers g, largest first, for which dim might be g * x + y with 0 <= y < g.
std::vector<int64_t> place_values(const Dim& dim);
bool prove_within(const Dim& value, const Dim& extent);

}  // namespace lissom::polynomial
