// Division and remainder. Their rules are what make reshapes and tiled loops cheap to index.
#include <algorithm>
#include <numeric>

#include "dim/analysis.h"
#include "dim/polynomial.h"

namespace lissom {

using namespace polynomial;

namespace {

std::optional<Term> divide_term(const Term& term, const Term& by) {
  if (floor_mod(term.coefficient, by.coefficient) != 0) return std::nullopt;
  Term quotient = {floor_div(term.coefficient, by.coefficient), term.factors};
  for (const Atom& factor : by.factors) {
    const auto found = std::ranges::find_if(
        quotient.factors, [&](const Atom& other) { return compare(factor, other) == 0; });
    if (found == quotient.factors.end()) return std::nullopt;
    quotient.factors.erase(found);
  }
  return quotient;
}

Split split_by_term(const Dim& dividend, const Term& by) {
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (const Term& term : dividend.terms()) {
    if (auto part = divide_term(term, by)) {
      quotient.push_back(*std::move(part));
    } else {
      rest.push_back(term);
    }
  }
  const int64_t constant = dividend.constant_term();
  const bool by_number = by.factors.empty();
  return {Dim::sum(std::move(quotient), by_number ? floor_div(constant, by.coefficient) : 0),
          Dim::sum(std::move(rest), by_number ? floor_mod(constant, by.coefficient) : constant)};
}

Split long_division(const Dim& dividend, const Dim& divisor) {
  constexpr int kMostSteps = 4;
  Split result = {0, dividend};
  for (int step = 0; step < kMostSteps; ++step) {
    const Dim part = split_by_term(result.rest, divisor.terms()[0]).quotient;
    if (part == 0) break;
    result = {result.quotient + part, result.rest - part * divisor};
  }
  // x / (x + 1) is simpler than 1 + -1 / (x + 1).
  return result.rest.range().min >= 0 ? result : Split{0, dividend};
}

// A unit of which the divisor is a multiple, with value = unit * high + low and 0 <= low < unit.
struct Digits {
  Dim unit;
  Dim high;
  Dim low;
};

std::optional<Digits> find_digits(const Dim& value, const Dim& divisor) {
  Shape units;
  for (const int64_t place : place_values(value)) {
    if (const int64_t unit = std::gcd(place, known_factor(divisor)); unit > 1)
      units.emplace_back(unit);
  }
  if (divisor.terms().size() == 1 && divisor.constant_term() == 0) {
    for (const Atom& factor : divisor.terms()[0].factors) units.emplace_back(factor);
  }
  for (const Dim& unit : units) {
    if (unit == divisor || unit.range().min < 0) continue;
    const auto [high, low] = split(value, unit);
    if (high != 0 && prove_within(low, unit)) return Digits{unit, high, low};
  }
  return std::nullopt;
}

// If `value` is x % m, and m is a multiple of the divisor: that atom.
const AtomNode* remainder_by_multiple(const Dim& value, const Dim& divisor) {
  const AtomNode* atom = value.atom();
  if (atom == nullptr || atom->kind != AtomKind::Mod || atom->right.range().min < 0) return nullptr;
  return split(atom->right, divisor).rest == 0 ? atom : nullptr;
}

Range quotient_range(Range value, Range divisor) {
  const Range unbounded;
  if (divisor.min < 0) return unbounded;
  const int64_t least = std::max<int64_t>(divisor.min, 1);
  const int64_t most = std::max<int64_t>(divisor.max, 1);
  return {
      value.min == unbounded.min ? value.min : floor_div(value.min, value.min < 0 ? least : most),
      value.max == unbounded.max ? value.max : floor_div(value.max, value.max < 0 ? most : least)};
}

// For a value of which nothing divides evenly.
Dim divide_rest(const Dim& value, const Dim& divisor) {
  if (value == 0 || prove_within(value, divisor)) return 0;
  if (divisor.range().min >= 0) {
    if (const auto digits = find_digits(value, divisor)) {
      return digits->high / (divisor / digits->unit);
    }
    const Dim variable = value - value.constant_term();
    const AtomNode* inner = variable.atom();
    if (inner != nullptr && inner->kind == AtomKind::FloorDiv && inner->right.range().min >= 0) {
      return (inner->left + inner->right * value.constant_term()) / (inner->right * divisor);
    }
    if (const AtomNode* rest = remainder_by_multiple(value, divisor)) {
      return rest->left / divisor % (rest->right / divisor);
    }
  }
  return make_atom(AtomKind::FloorDiv, value, divisor,
                   quotient_range(value.range(), divisor.range()));
}

}  // namespace

Split polynomial::split(const Dim& dividend, const Dim& divisor) {
  if (divisor.is_constant()) return split_by_term(dividend, {divisor.value(), {}});
  if (divisor.terms().size() == 1 && divisor.constant_term() == 0) {
    return split_by_term(dividend, divisor.terms()[0]);
  }
  return long_division(dividend, divisor);
}

std::vector<int64_t> polynomial::place_values(const Dim& dim) {
  std::vector<int64_t> places;
  for (const Term& term : dim.terms()) places.push_back(known_factor(term.coefficient));
  std::ranges::sort(places, std::greater());
  for (size_t i = 1; i < places.size(); ++i) places[i] = std::gcd(places[i - 1], places[i]);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  std::erase(places, 1);
  return places;
}

bool polynomial::prove_within(const Dim& value, const Dim& extent) {
  return prove_nonnegative(value) && prove_less(value, extent);
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 1) return a;
  if (b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return floor_div(a.value(), b.value());
  if (b.range().max < 0) return -a / -b;
  const auto [quotient, rest] = split(a, b);
  return quotient + divide_rest(rest, b);
}

Dim operator%(const Dim& a, const Dim& b) {
  if (b == 1 || b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return floor_mod(a.value(), b.value());
  if (b.range().max < 0) return -(-a % -b);
  Dim value = split(a, b).rest;
  if (value == 0 || prove_within(value, b)) return value;
  if (b.range().min < 0) return make_atom(AtomKind::Mod, value, b, {});
  if (const auto digits = find_digits(value, b)) {
    return digits->high % (b / digits->unit) * digits->unit + digits->low;
  }
  if (const AtomNode* rest = remainder_by_multiple(value, b)) return rest->left % b;
  if (const Dim quotient = value / b; quotient.is_constant()) return value - quotient * b;
  return make_atom(AtomKind::Mod, value, b, {0, std::max<int64_t>((b - 1).range().max, 0)});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.range().min >= 0 ? (a + b - 1) / b : -(-a / b);
}

}  // namespace lissom
