// Symbolic integers: the sizes of tensors, and the indices and conditions inside kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lissom {

struct AtomNode;
using Atom = std::shared_ptr<const AtomNode>;

// A coefficient times a product of atoms, which are sorted and may repeat.
struct Term {
  int64_t coefficient;
  std::vector<Atom> factors;
};

// Both ends are included. The limits of int64_t stand for "unbounded".
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  bool operator==(const Range&) const = default;
};

// What a tensor's size may be.
inline constexpr Range kSizeRange = {0, int64_t{1} << 48};

// An immutable integer polynomial over atoms, in canonical form. Cheap to copy, and safe to share
// between threads. Arithmetic that overflows throws an Error.
//
// A condition is a Dim that is 0 or 1: "and" is a product, and "not" is 1 - c.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(const Atom& atom);
  // Takes terms in any order.
  static Dim sum(std::vector<Term> terms, int64_t constant);

  // Symbols with equal names and ranges are the same symbol.
  static Dim symbol(std::string name, Range range = kSizeRange);
  // A symbol that lies in [0, extent).
  static Dim index(std::string name, const Dim& extent);

  std::optional<int64_t> constant() const {
    return node_ ? std::nullopt : std::optional(constant_);
  }
  bool is_constant() const { return !node_; }
  int64_t value() const;  // Of a Dim that must be constant.

  // The polynomial is the sum of terms() and constant_term().
  std::span<const Term> terms() const;
  int64_t constant_term() const { return constant_; }
  // The atom that this is, if it is exactly one; else null.
  const AtomNode* atom() const;

  bool is_symbol() const;  // An index is one too.
  bool is_index() const;
  const std::string& name() const;  // Of a symbol.
  const Dim& extent() const;        // Of an index.

  Range range() const;
  size_t hash() const;

 private:
  friend Dim operator+(const Dim& a, const Dim& b);

  struct Node;
  std::shared_ptr<const Node> node_;  // Null for a constant.
  int64_t constant_ = 0;
};

// The numbers are stored in .lsm files: add at the end.
enum class AtomKind : uint8_t {
  Symbol,    // No operands.
  Index,     // A symbol in [0, left).
  FloorDiv,  // Of left and right, as are the next three.
  Mod,
  Min,
  Max,
  Broadcast,  // right if left is 1, else left.
  Less,       // 1 if left < right, else 0.
  Equal,      // 1 if left == right, else 0.
};

struct AtomNode {
  AtomKind kind;
  std::string name;  // Of a symbol or an index.
  Dim left;
  Dim right;
  Range range;
  size_t hash = 0;

  bool is_symbol() const { return kind == AtomKind::Symbol || kind == AtomKind::Index; }
};

// Equal canonical forms. Unequal forms may still have equal values.
bool operator==(const Dim& a, const Dim& b);
// A total order on forms that is the same in every process; it says nothing about values.
int compare(const Dim& a, const Dim& b);
int compare(const Atom& a, const Atom& b);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Division rounds down, and a remainder has the divisor's sign. Dividing by zero gives an
// unspecified value rather than a trap, so that n * k / n is k.
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
Dim ceil_div(const Dim& a, const Dim& b);
constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

Dim less(const Dim& a, const Dim& b);
Dim less_equal(const Dim& a, const Dim& b);
Dim equal(const Dim& a, const Dim& b);
Dim either(const Dim& a, const Dim& b);
Dim select(const Dim& condition, const Dim& then, const Dim& otherwise);
// The size that two sizes broadcast to, given that they are equal or one of them is 1.
Dim broadcast(const Dim& a, const Dim& b);

// Builds an atom of any kind but the symbols, simplifying as the functions above do.
Dim apply(AtomKind kind, const Dim& left, const Dim& right);

// As the .lir text spells it: "2*n + (h + 1)//2", "min(n, 512)", "(i < n)*(j == 0)", "n%4".
std::string to_string(const Dim& dim);

using Shape = std::vector<Dim>;
Dim product(std::span<const Dim> dims);
bool all_constant(std::span<const Dim> dims);

}  // namespace lissom

template <>
struct std::hash<lissom::Dim> {
  size_t operator()(const lissom::Dim& dim) const { return dim.hash(); }
};
