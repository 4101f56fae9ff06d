// The templates that between them take any block, on any device.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule {

// The block's axes, in the order in which its first store lies in memory.
Shape axes_in_store_order(const Task& task);

// The axis along which the block reads neighbours from an operand about as large as its result.
std::optional<Dim> main_input_minor_axis(const Task& task);

// A block whose reductions are long, or shared by many results: norms, softmax, global pooling.
struct Rows {
  std::vector<kernel::Expr> reductions;  // Each after those that it uses.
  Axes rows;                             // The axes that the reductions depend on.
  Axes columns;                          // The rest.
  // Whether neighbours in memory are in neighbouring rows, along the last of `rows`, rather than
  // in one row. Vectors then span rows.
  bool across = false;
};
std::optional<Rows> find_rows(const Task& task);

// What a Sum, Product, Min, Max or Dot adds up, as one expression.
kernel::Expr term_of(const kernel::Expr& reduction);
// Reduces a vector's lanes, whose number is a power of two, to a scalar.
kernel::Expr reduce_lanes(Loops& loops, kernel::Reducer reducer, kernel::Expr vector);

namespace cpu {
std::optional<Scheduled> rows(const Task& task);
std::optional<Scheduled> map(const Task& task);
}  // namespace cpu

namespace gpu {
std::optional<Scheduled> rows(const Task& task);
std::optional<Scheduled> map(const Task& task);
}  // namespace gpu

}  // namespace lissom::schedule
