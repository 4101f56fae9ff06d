#include "emit/source/dims.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "dim/analysis.h"

namespace lissom::emit::source {
namespace {

bool is_wide(const Dim& dim);

bool is_wide(const AtomNode& atom) {
  return !atom.is_symbol() && (is_wide(atom.left) || is_wide(atom.right));
}

// Whether it holds a constant that 32 bits cannot, such as the end of an open slice.
bool is_wide(const Dim& dim) {
  return !std::in_range<int32_t>(dim.constant_term()) ||
         std::ranges::any_of(dim.terms(), [](const Term& term) {
           return !std::in_range<int32_t>(term.coefficient) ||
                  std::ranges::any_of(term.factors,
                                      [](const Atom& atom) { return is_wide(*atom); });
         });
}

std::string literal(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "((i64)1 << 63)";
  return value < 0 ? str("({})", value) : str("{}", value);
}

std::string division(Text& text, const AtomNode& atom) {
  const bool quotient = atom.kind == AtomKind::FloorDiv;
  const int bits = is_wide(atom) ? 64 : 32;
  const std::string left = integer(text, atom.left);
  const auto divisor =
      static_cast<uint64_t>(std::max<int64_t>(0, atom.right.constant().value_or(0)));
  if (std::has_single_bit(divisor)) {
    return quotient ? str("(i{}){} >> {}", bits, left, std::countr_zero(divisor))
                    : str("{} & {}", left, divisor - 1);
  }
  // A compiler may assume that a divisor is not zero.
  std::string right = integer(text, atom.right);
  if (!prove_less(0, atom.right)) right = str("({0} ? {0} : 1)", right);
  if (prove_nonnegative(atom.left) && prove_nonnegative(atom.right)) {
    return str("(u{0}){1} {2} (u{0}){3}", bits, left, quotient ? '/' : '%', right);
  }
  const std::string type = str("i{}", bits);
  const std::string rest = text.define(type, str("{} % {}", left, right));
  const std::string rounded_up = str("({0} != 0 && ({0} < 0) != ({1} < 0))", rest, right);
  return quotient ? str("{} / {} - {}", left, right, rounded_up)
                  : str("{} + {} * {}", rest, rounded_up, right);
}

bool is_comparison(const Atom& atom) {
  return atom->kind == AtomKind::Less || atom->kind == AtomKind::Equal;
}

std::string factor(Text& text, const Atom& atom) {
  if (atom->is_symbol()) {
    const auto* known = text.recall("symbol " + atom->name);
    if (known == nullptr) bug("the symbol {} has no value here", atom->name);
    return known->front();
  }
  const char* type = is_wide(*atom) ? "i64" : "i32";
  if (atom->kind == AtomKind::FloorDiv || atom->kind == AtomKind::Mod) {
    return text.define(type, division(text, *atom));
  }
  const std::string left = integer(text, atom->left);
  const std::string right = integer(text, atom->right);
  if (is_comparison(atom)) {
    return text.define("bool",
                       str("{} {} {}", left, atom->kind == AtomKind::Less ? "<" : "==", right));
  }
  if (atom->kind == AtomKind::Broadcast) {
    return text.define(type, str("{0} == 1 ? {1} : {0}", left, right));
  }
  return text.define(
      type, str("{0} {2} {1} ? {0} : {1}", left, right, atom->kind == AtomKind::Min ? '<' : '>'));
}

std::string product(Text& text, const Term& term, bool wide) {
  std::vector<std::string> factors;
  if (wide) factors.emplace_back("(i64)1");
  for (const Atom& atom : term.factors) factors.push_back(factor(text, atom));
  if (term.coefficient != 1) factors.push_back(literal(term.coefficient));
  return join(factors, " * ");
}

std::string sum(Text& text, const Dim& dim, bool wide) {
  if (dim.is_constant()) return literal(dim.value());
  if (dim.atom() != nullptr && !is_comparison(dim.terms()[0].factors[0])) {
    return factor(text, dim.terms()[0].factors[0]);
  }
  std::vector<std::string> terms;
  for (const Term& term : dim.terms()) terms.push_back(product(text, term, wide));
  if (dim.constant_term() != 0) terms.push_back(literal(dim.constant_term()));
  return text.define(wide ? "i64" : "i32", join(terms, " + "));
}

}  // namespace

void bind_symbol(Text& text, const Dim& symbol, const std::string& name) {
  text.remember("symbol " + symbol.name(), {name});
}

bool is_known(const Text& text, const Dim& dim) {
  return std::ranges::all_of(symbols_in(dim), [&](const Dim& symbol) {
    return text.recall("symbol " + symbol.name()) != nullptr;
  });
}

std::string integer(Text& text, const Dim& dim) { return sum(text, dim, is_wide(dim)); }

std::string wide_integer(Text& text, const Dim& dim) { return sum(text, dim, true); }

std::string condition(Text& text, const Dim& dim) {
  const bool is_conjunction = dim.terms().size() == 1 && dim.constant_term() == 0 &&
                              std::ranges::all_of(dim.terms()[0].factors, is_comparison);
  if (!is_conjunction) return text.define("bool", str("{} != 0", integer(text, dim)));
  std::vector<std::string> parts;
  for (const Atom& atom : dim.terms()[0].factors) parts.push_back(factor(text, atom));
  return parts.size() == 1 ? parts[0] : text.define("bool", join(parts, " & "));
}

}  // namespace lissom::emit::source
