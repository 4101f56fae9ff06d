// Checked integers, and intervals that saturate.
#include <algorithm>

#include "base/error.h"
#include "dim/polynomial.h"

namespace lissom::polynomial {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

bool is_unbounded(int64_t end) { return end == kLowest || end == kHighest; }

int64_t add_ends(int64_t a, int64_t b, int64_t unbounded) {
  if (a == unbounded || b == unbounded) return unbounded;
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a > 0 ? kHighest : kLowest;
  return sum;
}

int64_t multiply_ends(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t result = 0;
  if (is_unbounded(a) || is_unbounded(b) || __builtin_mul_overflow(a, b, &result)) {
    return (a < 0) == (b < 0) ? kHighest : kLowest;
  }
  return result;
}

Range operator*(Range a, Range b) {
  const auto corners = {multiply_ends(a.min, b.min), multiply_ends(a.min, b.max),
                        multiply_ends(a.max, b.min), multiply_ends(a.max, b.max)};
  return {std::min(corners), std::max(corners)};
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size overflows: {} + {}", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("a size overflows: {} * {}", a, b);
  return result;
}

int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Range operator+(Range a, Range b) {
  return {add_ends(a.min, b.min, kLowest), add_ends(a.max, b.max, kHighest)};
}

Range range_of(const Term& term) {
  Range range = {term.coefficient, term.coefficient};
  for (const Atom& factor : term.factors) range = range * factor->range;
  return range;
}

}  // namespace lissom::polynomial
