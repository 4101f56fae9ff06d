// The canonical form, and the ring operations that keep it.
#include "dim/dim.h"

#include <algorithm>

#include "base/error.h"
#include "dim/polynomial.h"

namespace lissom {

using namespace polynomial;

// Everything but the constant term, so that adding a constant shares it.
struct Dim::Node {
  std::vector<Term> terms;
  Range range = {0, 0};
  size_t hash = 0;
};

namespace {

size_t mix(size_t seed, size_t value) { return (seed ^ value) * 0x9e3779b97f4a7c15 + (seed >> 29); }

template <class T>
int order(const T& a, const T& b) {
  return a < b ? -1 : static_cast<int>(b < a);
}

// Higher degrees first. Multiplying both sides keeps this order, which long division relies on.
int compare_factors(const Term& a, const Term& b) {
  if (const int by_degree = order(b.factors.size(), a.factors.size())) return by_degree;
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (const int by_atom = compare(a.factors[i], b.factors[i])) return by_atom;
  }
  return 0;
}

void sort_factors(std::vector<Atom>& factors) {
  if (factors.size() < 2) return;
  std::ranges::sort(factors, [](const Atom& a, const Atom& b) { return compare(a, b) < 0; });
  const auto same_condition = [](const Atom& a, const Atom& b) {
    return a->range == Range{0, 1} && compare(a, b) == 0;
  };
  factors.erase(std::unique(factors.begin(), factors.end(), same_condition), factors.end());
}

Dim wrap(AtomNode node) {
  node.hash = mix(mix(static_cast<size_t>(node.kind), std::hash<std::string>()(node.name)),
                  mix(node.left.hash(), node.right.hash()));
  return Dim(std::make_shared<const AtomNode>(std::move(node)));
}

}  // namespace

Dim::Dim(const Atom& atom) : Dim(sum({{1, {atom}}}, 0)) {}

Dim Dim::sum(std::vector<Term> terms, int64_t constant) {
  for (Term& term : terms) sort_factors(term.factors);
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  Node node;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!node.terms.empty() && compare_factors(node.terms.back(), term) == 0) {
      node.terms.back().coefficient = checked_add(node.terms.back().coefficient, term.coefficient);
    } else {
      node.terms.push_back(std::move(term));
    }
  }
  std::erase_if(node.terms, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : node.terms) {
    node.range = node.range + range_of(term);
    node.hash = mix(node.hash, term.coefficient);
    for (const Atom& factor : term.factors) node.hash = mix(node.hash, factor->hash);
  }
  Dim result(constant);
  if (!node.terms.empty()) result.node_ = std::make_shared<const Node>(std::move(node));
  return result;
}

Dim Dim::symbol(std::string name, Range range) {
  return wrap({.kind = AtomKind::Symbol, .name = std::move(name), .range = range});
}

Dim Dim::index(std::string name, const Dim& extent) {
  const Range range = {0, std::max<int64_t>((extent.range() + Range{-1, -1}).max, 0)};
  return wrap({.kind = AtomKind::Index, .name = std::move(name), .left = extent, .range = range});
}

Dim polynomial::make_atom(AtomKind kind, const Dim& left, const Dim& right, Range range) {
  if (range.min == range.max) return range.min;
  return wrap({.kind = kind, .left = left, .right = right, .range = range});
}

int64_t Dim::value() const {
  if (node_) bug("{} is not a constant", *this);
  return constant_;
}

std::span<const Term> Dim::terms() const {
  if (!node_) return {};
  return node_->terms;
}

const AtomNode* Dim::atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Dim::is_symbol() const { return atom() != nullptr && atom()->is_symbol(); }
bool Dim::is_index() const { return atom() != nullptr && atom()->kind == AtomKind::Index; }

const std::string& Dim::name() const {
  if (!is_symbol()) bug("{} is not a symbol", *this);
  return atom()->name;
}

const Dim& Dim::extent() const {
  if (!is_index()) bug("{} is not an index", *this);
  return atom()->left;
}

Range Dim::range() const {
  const Range constant = {constant_, constant_};
  return node_ ? node_->range + constant : constant;
}

size_t Dim::hash() const { return mix(node_ ? node_->hash : 0, constant_); }

int compare(const Atom& a, const Atom& b) {
  if (a == b) return 0;
  if (const int by_kind = order(a->kind, b->kind)) return by_kind;
  if (const int by_name = a->name.compare(b->name)) return by_name;
  if (const int by_left = compare(a->left, b->left)) return by_left;
  if (const int by_right = compare(a->right, b->right)) return by_right;
  if (a->kind != AtomKind::Symbol) return 0;
  return order(std::pair(a->range.min, a->range.max), std::pair(b->range.min, b->range.max));
}

int compare(const Dim& a, const Dim& b) {
  const auto x = a.terms();
  const auto y = b.terms();
  if (const int by_length = order(y.size(), x.size())) return by_length;
  for (size_t i = 0; i < x.size() && x.data() != y.data(); ++i) {
    if (const int by_factors = compare_factors(x[i], y[i])) return by_factors;
    if (const int by_coefficient = order(x[i].coefficient, y[i].coefficient)) return by_coefficient;
  }
  return order(a.constant_term(), b.constant_term());
}

bool operator==(const Dim& a, const Dim& b) { return a.hash() == b.hash() && compare(a, b) == 0; }

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t constant = checked_add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Dim result = a.is_constant() ? b : a;
    result.constant_ = constant;
    return result;
  }
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Dim::sum(std::move(terms), constant);
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  // A short product of sums would otherwise take all the time and memory there is.
  constexpr size_t kMostTerms = 1 << 14;
  if (a.terms().size() * b.terms().size() > kMostTerms) {
    fail("a product of sizes has more than {} terms", kMostTerms);
  }
  std::vector<Term> terms;
  const auto add_scaled = [&](const Dim& dim, int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : dim.terms()) {
      terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
    }
  };
  add_scaled(a, b.constant_term());
  add_scaled(b, a.constant_term());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(x);
      term.coefficient = checked_multiply(x.coefficient, y.coefficient);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Dim::sum(std::move(terms), checked_multiply(a.constant_term(), b.constant_term()));
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result *= dim;
  return result;
}

bool all_constant(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, &Dim::is_constant);
}

}  // namespace lissom
