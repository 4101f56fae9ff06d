// What the CPU templates share in calling a block's prologue and epilogue.
#pragma once

#include "schedule/contraction.h"
#include "schedule/evaluator.h"

namespace lissom::schedule::cpu {

// Moves the last axis, if there is one, out of `axes`.
Axes take_last(Axes& axes);

// Rewrites a condition so that it says "for all taps, and for `count` values of `pixel` from its
// own on". Gives nothing unless the condition is a product of linear bounds.
std::optional<Dim> throughout(const Dim& condition, const Axes& taps, const Dim& pixel, int count);

// The `lanes` points from `first` on along `axes`, of which those past the end take no part. The
// other axes are as in `others`.
Point vector_along(const Axes& axes, const Dim& first, int lanes, Bindings others);

// Rows of sums that wait in memory for their epilogue.
struct Results {
  Dim rows;
  Axes columns;
  Dim first_column;
  int vectors;  // In each row. Those past the end of `columns` take no part.
  int lanes;
  std::function<Bindings(const Dim& row)> locate;  // Gives all axes but `columns`.
  std::function<kernel::Expr(const Dim& row, const Dim& column)> read;
};

// The parts of the values that are under no condition, loop or lookup, operands first.
std::vector<kernel::Expr> plain_parts(std::span<const kernel::Expr> values);

// Starts to fetch what the stores will read and write along the results' rows.
void prefetch_operands(Loops& loops, const Results& results, std::span<const kernel::Store> stores);

// Does the stores, with the results as the values of `node`.
void finish(Loops& loops, const Results& results, std::span<const kernel::Store> stores,
            const kernel::Expr& node);

// Runs `body` in nested loops over all values of the axes.
void loop_over(Loops& loops, const Axes& axes, const std::function<void(const Bindings&)>& body);

}  // namespace lissom::schedule::cpu
