// Questions about symbolic integers. The answers may be "cannot tell" but are never wrong.
#pragma once

#include <unordered_map>

#include "dim/dim.h"

namespace lissom {

// True only if dim >= 0 for all values of its symbols.
bool prove_nonnegative(const Dim& dim);
inline bool prove_less(const Dim& a, const Dim& b) { return prove_nonnegative(b - a - 1); }

// The largest number known to divide `dim`; 0 if it is zero.
int64_t known_factor(const Dim& dim);
inline bool is_multiple(const Dim& dim, int64_t of) { return known_factor(dim) % of == 0; }

// Whether the value depends on the symbol. Appearing in an index's extent does not count.
bool depends_on(const Dim& dim, const Dim& symbol);
// The symbols that the value depends on, each once.
std::vector<Dim> symbols_in(const Dim& dim);

// The s for which dim = s * symbol + rest, where neither s nor rest depends on the symbol.
std::optional<Dim> stride_of(const Dim& dim, const Dim& symbol);

// Symbols and what they stand for.
using Bindings = std::unordered_map<Dim, Dim>;
Dim substitute(const Dim& dim, const Bindings& bindings);
Shape substitute(const Shape& dims, const Bindings& bindings);

// Replaces each outermost atom for which `replace` gives a value. It also looks inside the
// extents of indices.
using AtomRewrite = std::function<std::optional<Dim>(const Dim& atom)>;
Dim rewrite_atoms(const Dim& dim, const AtomRewrite& replace);

// The value, given that of each symbol.
int64_t evaluate(const Dim& dim, const std::function<int64_t(const AtomNode& symbol)>& value_of);
// The same, with every symbol bound to a constant.
int64_t evaluate(const Dim& dim, const Bindings& values);

// The position of `indices` in a row-major array, and the way back. linearize() and dot() undo
// the divisions of delinearize() where they can, so that chains of reshapes cost nothing.
Dim linearize(std::span<const Dim> indices, std::span<const Dim> shape);
Shape delinearize(const Dim& position, std::span<const Dim> shape);
Dim dot(std::span<const Dim> indices, std::span<const Dim> strides);
Shape row_major_strides(std::span<const Dim> shape);
// An index for each axis, named after its position, or 0 for one of size 1.
Shape indices_over(const Shape& shape, std::string_view name);

// Turns x//n*n + x%n back into x, wherever that makes the polynomial simpler.
Dim recombine(const Dim& dim);

}  // namespace lissom
