// Looking inside polynomials, and replacing their parts.
#include "dim/analysis.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "dim/polynomial.h"

namespace lissom {

using namespace polynomial;

namespace {

bool atom_depends_on(const Atom& atom, const Dim& symbol) {
  if (atom->is_symbol()) return compare(atom, symbol.terms()[0].factors[0]) == 0;
  return depends_on(atom->left, symbol) || depends_on(atom->right, symbol);
}

void collect_symbols(const Dim& dim, std::vector<Dim>& found) {
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      if (!atom->is_symbol()) {
        collect_symbols(atom->left, found);
        collect_symbols(atom->right, found);
      } else if (Dim symbol(atom); std::ranges::find(found, symbol) == found.end()) {
        found.push_back(std::move(symbol));
      }
    }
  }
}

Dim rewrite_atom(const Atom& atom, const AtomRewrite& replace) {
  Dim self(atom);
  if (auto replacement = replace(self)) return *replacement;
  if (atom->kind == AtomKind::Symbol) return self;
  const Dim left = rewrite_atoms(atom->left, replace);
  const Dim right = rewrite_atoms(atom->right, replace);
  if (left == atom->left && right == atom->right) return self;
  if (atom->kind == AtomKind::Index) return Dim::index(atom->name, left);
  return apply(atom->kind, left, right);
}

using SymbolValues = std::function<int64_t(const AtomNode&)>;

int64_t evaluate_atom(const AtomNode& atom, const SymbolValues& value_of) {
  if (atom.is_symbol()) return value_of(atom);
  const int64_t a = evaluate(atom.left, value_of);
  const int64_t b = evaluate(atom.right, value_of);
  switch (atom.kind) {
    case AtomKind::FloorDiv: return floor_div(a, b);
    case AtomKind::Mod: return floor_mod(a, b);
    case AtomKind::Min: return std::min(a, b);
    case AtomKind::Max: return std::max(a, b);
    case AtomKind::Broadcast: return a == 1 ? b : a;
    case AtomKind::Less: return a < b ? 1 : 0;
    default: return a == b ? 1 : 0;
  }
}

// The distinct quotients and remainders that are factors of the polynomial's terms.
std::vector<Dim> divisions_in(const Dim& dim) {
  std::vector<Dim> found;
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom->kind != AtomKind::FloorDiv && atom->kind != AtomKind::Mod) continue;
      if (std::ranges::find(found, Dim(atom)) == found.end()) found.emplace_back(atom);
    }
  }
  return found;
}

// Writes x % n as x - x / n * n: for one remainder, or for all if none is named.
Dim expand_remainders(const Dim& dim, const std::optional<Dim>& only) {
  return rewrite_atoms(dim, [&](const Dim& part) {
    const AtomNode& atom = *part.atom();
    if (atom.kind != AtomKind::Mod || (only && part != *only)) return part;
    return atom.left - atom.left / atom.right * atom.right;
  });
}

}  // namespace

int64_t known_factor(const Dim& dim) {
  const auto magnitude = [](int64_t value) {
    return value == Range().min ? int64_t{1} << 62 : std::abs(value);
  };
  int64_t factor = magnitude(dim.constant_term());
  for (const Term& term : dim.terms()) factor = std::gcd(factor, magnitude(term.coefficient));
  return factor;
}

bool depends_on(const Dim& dim, const Dim& symbol) {
  if (symbol.is_constant()) return false;
  return std::ranges::any_of(dim.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [&](const Atom& atom) { return atom_depends_on(atom, symbol); });
  });
}

std::vector<Dim> symbols_in(const Dim& dim) {
  std::vector<Dim> found;
  collect_symbols(dim, found);
  return found;
}

std::optional<Dim> stride_of(const Dim& dim, const Dim& symbol) {
  if (!depends_on(dim, symbol)) return 0;
  const auto [stride, rest] = split(dim, symbol);
  if (depends_on(stride, symbol) || depends_on(rest, symbol)) return std::nullopt;
  return stride;
}

Dim rewrite_atoms(const Dim& dim, const AtomRewrite& replace) {
  if (dim.is_constant()) return dim;
  std::vector<Term> terms;
  for (const Term& term : dim.terms()) {
    Dim value = term.coefficient;
    for (const Atom& atom : term.factors) value *= rewrite_atom(atom, replace);
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
    terms.push_back({value.constant_term(), {}});
  }
  return Dim::sum(std::move(terms), dim.constant_term());
}

Dim substitute(const Dim& dim, const Bindings& bindings) {
  if (bindings.empty()) return dim;
  return rewrite_atoms(dim, [&](const Dim& atom) {
    const auto found = bindings.find(atom);
    return found == bindings.end() ? std::nullopt : std::optional(found->second);
  });
}

Shape substitute(const Shape& dims, const Bindings& bindings) {
  Shape result;
  result.reserve(dims.size());
  for (const Dim& dim : dims) result.push_back(substitute(dim, bindings));
  return result;
}

int64_t evaluate(const Dim& dim, const SymbolValues& value_of) {
  int64_t sum = dim.constant_term();
  for (const Term& term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) {
      value = checked_multiply(value, evaluate_atom(*atom, value_of));
    }
    sum = checked_add(sum, value);
  }
  return sum;
}

int64_t evaluate(const Dim& dim, const Bindings& values) {
  return evaluate(dim, [&](const AtomNode& symbol) {
    const auto found = values.find(Dim(Atom(Atom(), &symbol)));
    if (found == values.end()) bug("{} has no value", symbol.name);
    return found->second.value();
  });
}

Dim recombine(const Dim& dim) {
  const std::vector<Dim> divisions = divisions_in(dim);
  if (divisions.size() < 2) return dim;
  std::vector<std::optional<Dim>> attempts = {std::nullopt};
  for (const Dim& division : divisions) {
    if (division.atom()->kind == AtomKind::Mod) attempts.emplace_back(division);
  }
  for (const auto& only : attempts) {
    const Dim expanded = expand_remainders(dim, only);
    if (divisions_in(expanded).size() < divisions.size()) return recombine(expanded);
  }
  return dim;
}

Shape row_major_strides(std::span<const Dim> shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

Shape indices_over(const Shape& shape, std::string_view name) {
  Shape indices;
  for (const Dim& size : shape) {
    indices.push_back(size == 1 ? Dim(0) : Dim::index(str("{}{}", name, indices.size()), size));
  }
  return indices;
}

Dim dot(std::span<const Dim> indices, std::span<const Dim> strides) {
  ensure(indices.size() == strides.size(), "{} indices for {} axes", indices.size(),
         strides.size());
  if (indices.size() == 1) return indices[0] * strides[0];
  Dim sum = 0;
  for (size_t i = 0; i < indices.size(); ++i) sum += indices[i] * strides[i];
  return recombine(sum);
}

Dim linearize(std::span<const Dim> indices, std::span<const Dim> shape) {
  return dot(indices, row_major_strides(shape));
}

Shape delinearize(const Dim& position, std::span<const Dim> shape) {
  Shape indices(shape.size(), 0);
  const auto outermost = static_cast<size_t>(
      std::ranges::find_if(shape, [](const Dim& size) { return size != 1; }) - shape.begin());
  Dim rest = position;
  for (size_t i = shape.size(); i-- > outermost; rest = rest / shape[i]) {
    indices[i] = i == outermost ? rest : rest % shape[i];
  }
  return indices;
}

}  // namespace lissom
