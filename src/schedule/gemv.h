// Sees products of few rows and a constant matrix, whose time is that of reading the matrix.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule {

// A matrix as graph::Unpack takes it. The buffers are the block's parameters.
struct Codes {
  int bits = 0;
  int64_t block = 0;
  kernel::Buffer words, scales;
  kernel::Buffer zeros;  // Null if each is in the middle.

  int per_word() const { return 32 / bits; }
  int middle() const { return 1 << (bits - 1); }
};

// A block with one or two Dots of the same activations with columns of one matrix. Two serve an
// epilogue that pairs columns, as a gate or a rotation does.
struct Gemv {
  // Each run of so many positions along `n` reads such a run of columns, from a multiple of it.
  static constexpr int kPanel = 32;

  struct Dot {
    kernel::Expr node;
    Dim column;  // In terms of `n`.
  };

  Axes m, n;
  Dim k;
  kernel::Expr a;  // Any expression of m, k and the statistics.
  std::vector<Dot> dots;
  // The other reductions, which run over as many terms and depend on `m` alone, such as a norm's.
  // Each comes after those that it uses.
  std::vector<kernel::Expr> statistics;

  Contraction whole;  // Its n, k and b are all of the matrix.
  std::optional<Codes> codes;

  int64_t depth() const { return k.extent().value(); }
  int64_t columns() const { return whole.n.size().value(); }
  // The dot's column at a position along `n`.
  Dim column_at(const Dot& dot, const Dim& position) const;
};

std::optional<Gemv> find_gemv(const kernel::Block& block);

// The most likely rows for which a GEMV beats the contractions' templates, by the kind of matrix.
struct RowLimits {
  int64_t floats;
  int64_t codes;
};

// Only if the matrix is at hand, and the task is not one for the contractions' templates.
std::optional<Gemv> find_gemv(const Task& task, RowLimits most);

// Whether two values of a block are written alike.
bool same(const kernel::Expr& a, const kernel::Expr& b);
// Whether the node is part of the value.
bool contains(const kernel::Expr& value, const kernel::Expr& node);

}  // namespace lissom::schedule
