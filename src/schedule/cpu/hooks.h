// What the CPU templates share in calling a block's prologue and epilogue.
#pragma once

#include "schedule/contraction.h"
#include "schedule/evaluator.h"

namespace lissom::schedule::cpu {

// The size to choose tiles for, which is at least 1.
int64_t likely(const Task& task, const Axes& axes);

// Moves the last axis, if there is one, out of `axes`.
Axes take_last(Axes& axes);

// The `lanes` points from `first` on along `axes`, of which those past the end take no part. The
// other axes are as in `others`.
Point vector_along(const Axes& axes, const Dim& first, int lanes, Bindings others);

// Does the stores at a point, where `node` has the given value.
void finish(Loops& loops, Point point, std::span<const kernel::Store> stores,
            const kernel::Expr& node, const kernel::Expr& value);

// Runs `body` in nested loops over all values of the axes.
void loop_over(Loops& loops, const Axes& axes, const std::function<void(const Bindings&)>& body);

}  // namespace lissom::schedule::cpu
