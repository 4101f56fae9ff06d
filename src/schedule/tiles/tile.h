// What the expansions of the tile operations share.
#pragma once

#include "kernel/builder.h"
#include "kernel/intrinsics.h"
#include "kernel/target.h"
#include "schedule/tiles/team.h"

namespace lissom::schedule::tiles {

using kernel::Buffer;
using kernel::Expr;

// Part of a buffer's last two axes. With one side, it is a single row along the last.
struct Tile {
  Tile(const Expr& address, std::span<const int> sides);

  Shape at(const Dim& row, const Dim& column) const;
  // Whether that element exists, which only in a parameter it may not.
  Dim has(const Dim& row, const Dim& column) const;
  Expr load(const Dim& row, const Dim& column, int lanes = 1) const;
  Expr address(const Dim& row, const Dim& column) const;
  // Casts the value, and leaves out what lies outside a parameter.
  void store(kernel::Builder& build, const Dim& row, const Dim& column, const Expr& value) const;

  // Whether its rows are made of aligned vectors, each wholly inside the buffer or outside it.
  Dim has_vectors(int lanes) const;
  // Whether TMA and tensor cores can take it as it lies: it starts on a whole swizzle pattern.
  bool is_swizzled() const;

  Buffer buffer;
  Shape start;
  int rows = 1;
  int columns;
};

// A fragment in the registers of the team that declared it. On a GPU it lies as tensor cores have
// their sums: warps take turns at bands of 16 rows, and each thread has pairs of neighbours.
struct Fragment {
  Buffer registers;  // On a GPU: by band, and then as one warpgroup_mma fills them.
  Team team;
  int rows;
  int columns;
};

// Where an operation is expanded.
struct Site {
  kernel::Builder& build;
  const kernel::Target& target;
  Team team;
  const std::unordered_map<Buffer, Fragment>& fragments;
  const std::unordered_map<Buffer, Expr>& tensors;  // Their addresses in tensor memory.

  // Throws an Error if another team declared it.
  const Fragment& fragment(const Buffer& buffer) const;

  void in_one_thread(const std::function<void()>& work) const;
  // Shares out the numbers below `count`.
  void share(const Dim& count, const std::function<void(const Dim& number)>& work) const;

  // Visits this thread's elements, in runs of 1 or 2 along a row. `slot` is in the registers.
  using Visit = std::function<void(const Dim& row, const Dim& column, const Shape& slot)>;
  void for_each_element(const Fragment& fragment, int run, const Visit& visit) const;

  // Lets tensor cores see what this thread has stored there, once a barrier follows.
  void publish(const Buffer& written) const;
};

Fragment make_fragment(kernel::Builder& build, const kernel::Target& target, const Team& team,
                       const Buffer& declared);
// The row of a GPU's fragment that a thread has in a band; `half` is 0 or 1.
Dim row_in(const Fragment& fragment, const Dim& band, const Dim& half);

void expand_copy(const Site& site, const kernel::ExprNode& call);
void expand_gemm(const Site& site, const kernel::ExprNode& call);
void expand_reduce(const Site& site, const kernel::ExprNode& call);
void expand_block(const Site& site, const kernel::Block& block);

}  // namespace lissom::schedule::tiles
